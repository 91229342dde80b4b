"""The trainer: it archives the topics, trains candidates, and lets the better ones take over."""
