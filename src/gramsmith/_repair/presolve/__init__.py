"""Cheap proofs that the constraints conflict or force a singular matrix, and the entries to blame."""
