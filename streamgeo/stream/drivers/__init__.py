"""What a driver implements, what it may borrow, and how it is found."""
