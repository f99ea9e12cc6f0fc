"""Ways to reach the completion of largest determinant."""
