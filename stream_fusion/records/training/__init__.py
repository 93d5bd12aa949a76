"""The steps of training. Scoring imports nothing from here."""
