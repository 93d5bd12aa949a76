"""This package has the commands that run, watch, back up and restore the service."""
