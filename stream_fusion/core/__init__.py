"""What every other package builds on: the config, errors, limits, JSON and shared arithmetic."""
