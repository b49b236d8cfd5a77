"""JSON values, keywords, validators, and the questions that everyone asks of a schema."""
