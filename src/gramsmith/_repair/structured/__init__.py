"""Repairs that ask for more than validity: a line to a target, a condition number, a rank, or factors."""
