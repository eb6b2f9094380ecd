"""The field network: one reading of a whole field gives its mass and its galaxies' places."""
