"""Stress tests: hold the entries that a scenario asks for, and move the rest as little as possible."""
