"""The general first-order solver."""
