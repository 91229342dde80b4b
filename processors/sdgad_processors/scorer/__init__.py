"""Joins each batch's contexts, scores it, and publishes alerts."""
