"""Labelled events in time order, from a file or the archive, for training and backtests."""
