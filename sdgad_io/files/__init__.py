"""CSV, Parquet and JSON Lines files, read and written in bounded memory."""
