"""Events, their contexts and batches of them, as arrays."""
