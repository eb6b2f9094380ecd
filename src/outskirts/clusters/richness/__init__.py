"""Masses from counts of galaxies, calibrated on the survey itself."""
