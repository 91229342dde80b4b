"""A service's own copy of the topics, as Parquet, which outlives Kafka's retention."""
