"""This package has the commands that send files or generated data to the service."""
