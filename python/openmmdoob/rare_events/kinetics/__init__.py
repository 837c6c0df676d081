"""Transition probabilities, rate constants and committors."""
