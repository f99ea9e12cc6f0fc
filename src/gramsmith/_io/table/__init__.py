"""The layout of a plain table or list of pairs. It gains no further guesses: a new layout is a named format."""
