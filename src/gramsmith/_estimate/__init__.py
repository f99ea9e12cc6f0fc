"""A covariance matrix from observations with gaps."""
