"""Molecular structure: topology, selections, periodic images, symmetry and stereochemistry."""
