"""Approximation of an expensive kernel from a budget of its pairs."""
