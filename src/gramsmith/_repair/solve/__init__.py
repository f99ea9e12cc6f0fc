"""From a problem to a judged answer: run solvers, restore feasibility, break ties and round."""
