"""Prediction of missing entries: the factor model, its selection on held-out entries, and new rows."""
