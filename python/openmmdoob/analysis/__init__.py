"""Diagnostics, plots and the HTML report of sampled paths."""
