"""The pages. Their markup is in `templates`."""
