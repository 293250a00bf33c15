"""How easily a classifier's answer is changed by moving points a little, and what helps."""
