"""Options, notes and other code that several commands share."""
