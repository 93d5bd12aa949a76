"""The settings of the commands that talk to Kafka."""
