"""The rules for where a steward's override applies."""
