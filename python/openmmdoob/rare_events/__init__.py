"""Estimators for unbiased dynamics: exact paths, rates and committors."""
