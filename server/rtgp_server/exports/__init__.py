"""Trials and estimates as CSV, for the routes and for `rtgp export`."""
