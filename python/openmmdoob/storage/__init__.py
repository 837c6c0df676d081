"""Model files, run directories and exported trajectories."""
