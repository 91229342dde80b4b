"""Schemas by their ids, from a Schema Registry."""
