"""Fits the guide: the feedback control that steers dynamics along a mean path."""
