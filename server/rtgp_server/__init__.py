"""The experiment server: HTTP API, storage, workers, pages and command line."""
