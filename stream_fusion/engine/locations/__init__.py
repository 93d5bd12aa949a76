"""The locations table, which knows each record's current change and its cluster."""
