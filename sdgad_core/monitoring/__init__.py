"""Holds traffic against what a model was trained on: drift, and broken input."""
