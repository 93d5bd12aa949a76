"""The folders in which models are stored."""
