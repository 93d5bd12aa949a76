"""This package serves the HTML pages. Their markup is in `templates`."""
