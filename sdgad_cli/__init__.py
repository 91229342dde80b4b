"""The `sdgad` command: wiring and printing only."""
