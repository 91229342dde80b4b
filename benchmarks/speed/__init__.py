"""Cost, latency and recovery on Apache Kafka. docs/performance.md has the results."""
