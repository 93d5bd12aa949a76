"""Commands that send files or generated data to the service."""
