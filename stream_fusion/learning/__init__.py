"""Finds the periods in which a source was broken, and decides when to train. It does no I/O."""
