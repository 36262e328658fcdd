"""The `applier` command, built on the public API of the library alone."""
