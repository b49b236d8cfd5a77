"""Names for tools, classes and fields."""
