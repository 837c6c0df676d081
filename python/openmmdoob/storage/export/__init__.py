"""Exports paths as trajectory files and CSV tables."""
