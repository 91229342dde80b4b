"""Settings, in the groups that commands take them in.

A field of a group is a flag, a variable and a TOML key, with the field's description as its help.
"""
