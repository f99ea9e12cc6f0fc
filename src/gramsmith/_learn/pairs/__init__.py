"""Learning on pairs of objects, with a matrix parameter W = X C Y' that is reached through two kernels."""
