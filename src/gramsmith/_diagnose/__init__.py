"""What is wrong with a matrix, and what to do about it."""
