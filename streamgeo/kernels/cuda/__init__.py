"""The Triton forms of the primitives, for those that torch cannot make fast."""
