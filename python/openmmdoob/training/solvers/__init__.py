"""Minimization of the action on splines, by one Levenberg-Marquardt solver."""
