"""This package is the SQLite index.

Each module writes and reads its own tables, which the `format-*.sql` scripts define.
"""
