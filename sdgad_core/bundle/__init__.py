"""A trained model on the disk: its manifest and its weights."""
