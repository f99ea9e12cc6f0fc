"""How low and how high a portfolio's variance can go, over the valid completions of a matrix."""
