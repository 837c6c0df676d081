"""Builds peptides from ideal geometry and torsion angles."""

from .structures.peptide_builder import C5, C7AX, alanine_peptide, build_peptide, cyclic_peptide

__all__ = ["C5", "C7AX", "alanine_peptide", "build_peptide", "cyclic_peptide"]
