"""The experiments of Shvartsman et al. (2024), "Response Time Improves Gaussian Process Models"."""
