"""The simulator, and the commands that rebuild the shipped files."""
