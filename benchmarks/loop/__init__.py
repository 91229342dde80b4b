"""The trainer and the registry, on Apache Kafka. docs/design/retraining.md has the results."""
