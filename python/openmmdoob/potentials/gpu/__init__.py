"""Compiles and launches the batched CUDA kernels."""
