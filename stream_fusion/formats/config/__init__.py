"""Reading and checking the TOML config."""
