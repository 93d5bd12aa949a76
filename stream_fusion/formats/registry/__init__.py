"""Messages whose schemas a Schema Registry holds. All but `wire` need the extra `registry`."""
