"""What long-running processes share: the service loop, health, and the data folder's lock."""
