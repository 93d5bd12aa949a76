"""Read tables of records, and of their clusters and true values."""
