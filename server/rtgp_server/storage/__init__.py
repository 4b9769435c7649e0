"""The trial log, in SQLite or Postgres. Every function here blocks, and commits before it returns."""
