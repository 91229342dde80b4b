"""How often reasons tell the story that the simulator planted."""
