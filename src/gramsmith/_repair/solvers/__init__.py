"""One algorithm a file. Solvers propose iterates; only the verifier says that one is optimal."""
