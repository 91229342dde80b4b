"""SDGAD in torch: encoders, the flow and the objective."""
