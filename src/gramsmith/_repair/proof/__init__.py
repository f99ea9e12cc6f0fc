"""Certificates, and the verifier that judges them. Nothing here imports a solver."""
