"""This package is the SQLite index.

Each module writes and reads its own tables, which `schema.sql` defines.
"""
