"""The messages of the service's own topics."""
