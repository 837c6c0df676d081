"""Run directories: crash-safe writing and lazy reading."""
