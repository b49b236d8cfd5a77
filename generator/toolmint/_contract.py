"""The one number on which generated code and the runtime agree."""

CONTRACT = 1
"""The newest contract. All earlier ones keep working."""
