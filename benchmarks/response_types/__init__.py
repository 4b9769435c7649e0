"""Benchmarks of the responses that are not binary."""
