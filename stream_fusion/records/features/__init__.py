"""Computes the features by which candidates and spellings are scored."""
