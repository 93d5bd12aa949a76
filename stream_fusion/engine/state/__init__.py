"""This package defines what the tables store and send, and which of two changes is current."""
