"""A tool's schema as one provider handles it best, and the way back from a call."""
