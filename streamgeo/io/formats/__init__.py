"""A module a file format. Readers raise ValueError with the cause; `files` adds the name."""
