"""Convert the data types of Kafka Connect and Debezium."""
