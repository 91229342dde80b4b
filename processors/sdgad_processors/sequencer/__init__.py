"""Decodes the inputs, merges them by event time, and cuts them into numbered batches."""
