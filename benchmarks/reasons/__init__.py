"""How often reasons name the cause that the simulator planted."""
