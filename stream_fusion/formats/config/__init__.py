"""Read and check the TOML config."""
