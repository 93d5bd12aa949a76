"""Fuses records: values, features, constraints, stages, training and rules. It does no I/O."""
