"""SQL expressions over columns. sqlglot parses them, once, and NumPy runs them.

Only what `compiler.py` and `functions.py` list can be said. So a row's value depends on that row
alone, and an expression reaches no file, network or clock.
"""
