"""The one place where a simulation is put on the sky."""
