"""Energies and forces for batches of configurations, and the readers of OpenMM's forces."""
