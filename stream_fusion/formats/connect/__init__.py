"""The data types of Kafka Connect and Debezium."""
