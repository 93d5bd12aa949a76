"""Open, name and safely write files, whatever they hold."""
