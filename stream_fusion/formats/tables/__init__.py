"""Reading and writing tables: CSV, JSON Lines, Excel, Parquet and data frames."""
