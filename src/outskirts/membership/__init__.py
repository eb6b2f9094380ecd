"""Orbit classes after Farid et al. 2023 (arXiv:2205.01700), on plain arrays."""
