"""From a bundle and a batch to scores, on a CPU or a GPU."""
