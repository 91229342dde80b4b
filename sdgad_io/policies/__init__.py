"""Policies: their files, their lists, their place in the registry, and deciding by one."""
