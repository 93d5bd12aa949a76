"""Backing up all that a service knows, and restoring it under an unused name."""
