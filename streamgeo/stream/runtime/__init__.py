"""How frames, drops and errors travel between threads."""
