"""Kernels as objects: a factored matrix, the result that shows one, and named functions."""
