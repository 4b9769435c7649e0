"""Simulated participants, and what they say about a study before anyone runs it."""
