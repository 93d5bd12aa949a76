"""Read and write tables: CSV, JSON Lines, Excel, Parquet and data frames."""
