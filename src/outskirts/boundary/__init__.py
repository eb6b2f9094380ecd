"""The transition radius of Hao et al. 2025 (arXiv:2511.07516), on plain arrays."""
