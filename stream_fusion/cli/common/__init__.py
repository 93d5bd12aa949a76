"""This package has the options, notes and other code that several commands share."""
