"""Decisions as pure functions: dicts in, values out, no I/O."""
