"""Samples guided, Gaussian and exact paths from a model, as arrays."""
