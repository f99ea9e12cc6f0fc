"""What is asked: the options, their checked statement, and its scaling for solvers."""
