"""Two-way shooting from a biased equilibrium: the estimator for molecules."""
