"""Trains the record model. Scoring imports nothing from here."""
