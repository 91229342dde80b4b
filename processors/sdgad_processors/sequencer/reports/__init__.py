"""Reports, from their topics to the batches of the first events that may see them."""
