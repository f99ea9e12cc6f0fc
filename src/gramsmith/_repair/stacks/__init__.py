"""Many matrices of one size, repaired and verified several at a time."""
