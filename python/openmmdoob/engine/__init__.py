"""Batched dynamics: walkers, propagators, collective variables, states and biases."""
