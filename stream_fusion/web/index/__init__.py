"""The SQLite index. Each module writes and reads its own tables of `schema.sql`."""
