"""The public functions and classes. They compose the lower layers and display progress."""
