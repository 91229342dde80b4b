"""Cost, latency and recovery on Apache Kafka. docs/design/performance.md has the results."""
