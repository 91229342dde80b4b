"""Settings, in the groups that commands take them in. Each is a flag, a variable and a TOML key."""
