"""Connections to Kafka, its topics, and the consumers and producers that everything else uses."""
