"""Learning with a matrix parameter, from kernel matrices alone."""
