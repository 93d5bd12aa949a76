"""This package is `stream-fusion serve`: an index of the topics, with an API and pages on it."""
