"""The trainer and the registry, on Apache Kafka. docs/trainer.md has the results."""
