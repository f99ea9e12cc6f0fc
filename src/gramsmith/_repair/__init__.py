"""The nearest valid matrix, with a proof: problem (1) of Graepel (2002)."""
