"""Data types, errors, and what every layer shares: option checks, paths, seeds and progress."""

import os

# MKL splits a matrix product's sums by the number of threads, which shows in the last digits. In
# this mode it does not, so a one-thread batch worker agrees with a process that has every core.
os.environ.setdefault("MKL_CBWR", "AUTO,STRICT")
