"""Learners whose parameter is a symmetric matrix, W = X C X' + c I, and that see only kernel values."""
