"""What every role runs on: partition ownership, the checkpoint, positions and settings."""
