"""Read and write Schema Registry messages. All modules but `wire` need the extra `registry`."""
