"""`stream-fusion serve`: an index of the topics, and the API and pages that read it."""
