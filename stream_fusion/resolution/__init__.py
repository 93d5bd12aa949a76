"""Runs of entity resolution and stewards' decisions, as items for the clusters topic."""
