"""Each module here is a command: `sdgad_cli.main` takes from it the one that has its name.

All are loaded for `--help`, so each imports what is heavy only when it runs.
"""
