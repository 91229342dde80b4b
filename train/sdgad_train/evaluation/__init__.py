"""Backtests, metrics and thresholds."""
