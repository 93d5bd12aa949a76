"""The topology, and the loop that runs it. The broker, the tables and the clock are passed in."""
