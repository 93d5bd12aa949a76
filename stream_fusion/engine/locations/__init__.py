"""The locations table knows each record's current change and its cluster."""
