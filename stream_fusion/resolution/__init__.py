"""This package turns runs of entity resolution and stewards' decisions into cluster changes."""
