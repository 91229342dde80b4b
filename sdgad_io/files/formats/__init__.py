"""CSV, Parquet and JSON Lines, read as pages of raw columns, and written. See `catalog`."""
