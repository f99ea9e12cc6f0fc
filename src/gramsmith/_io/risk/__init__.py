"""The small tables that an analyst types beside a matrix, and that name its labels."""
