"""Keeps each account's history in a partitioned table, and answers with its context."""
