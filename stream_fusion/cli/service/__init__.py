"""Commands that run, watch, back up and restore the service."""
