"""A small synthetic universe for the demo and the tests."""
