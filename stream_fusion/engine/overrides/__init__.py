"""This package holds the rules for where a steward's override applies."""
