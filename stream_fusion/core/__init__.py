"""This package holds what all others share: the config, errors, limits, JSON and arithmetic."""
