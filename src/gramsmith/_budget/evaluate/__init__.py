"""Getting the user's kernel called: on which items, by which workers, and never twice."""
