"""The engine applies changes to stored state, and returns new state and fused records.

It does no I/O, and imports neither Kafka's clients nor Faust.
"""
