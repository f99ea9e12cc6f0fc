"""How low and how high one entry can go."""
