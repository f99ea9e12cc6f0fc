"""Numerical building blocks, each written once. None of them knows a problem."""
