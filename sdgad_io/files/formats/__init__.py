"""CSV, Parquet and JSON Lines, as pages of raw columns."""
