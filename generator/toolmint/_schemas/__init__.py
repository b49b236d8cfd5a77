"""Reading normalised schemas. The generator and the provider views share this."""
