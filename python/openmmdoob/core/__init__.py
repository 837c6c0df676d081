"""Errors, units, validation, files, executors, geometry and random streams."""
