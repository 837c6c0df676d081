"""The Python wrapper of the C++ integrator, its reporter and its torch controls."""
