"""Importance splitting: the estimator for analytic potentials."""
