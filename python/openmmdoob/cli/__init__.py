"""The `doob` command-line interface."""
