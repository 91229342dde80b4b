"""The ring detector: windows of payments to rings, from a file or as a service."""
