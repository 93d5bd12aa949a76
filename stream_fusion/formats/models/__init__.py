"""Save and load the folders in which models are stored."""
