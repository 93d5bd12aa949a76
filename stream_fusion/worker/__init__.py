"""The worker process: Faust, RocksDB, metrics and health, around the loop in `stream`."""
