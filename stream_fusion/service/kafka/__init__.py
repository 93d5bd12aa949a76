"""Kafka clients, and the topics."""
