"""What long-running processes share: health endpoints, liveness and the data folder's lock."""
