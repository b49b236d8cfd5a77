"""The stages of a call, one in each module."""
