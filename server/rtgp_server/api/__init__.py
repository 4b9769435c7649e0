"""The HTTP API: one router for each resource, and what stands in front of them."""
