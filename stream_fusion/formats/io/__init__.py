"""Opening, naming and safely writing files, whatever they hold."""
