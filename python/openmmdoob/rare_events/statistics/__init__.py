"""Weighted paths, resampling, standard errors and effective sample sizes."""
