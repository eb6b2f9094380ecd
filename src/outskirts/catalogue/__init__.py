"""Simulation data in our units: Msun, Mpc and km/s, with no little h."""
