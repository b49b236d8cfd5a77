"""Checks on tools, for the command line and for sessions: `diff` and `lint`."""
