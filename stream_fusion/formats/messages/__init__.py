"""Parse and build the messages of the service's own topics."""
