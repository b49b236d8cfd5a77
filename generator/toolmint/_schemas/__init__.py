"""JSON values and normalised schemas, for the generator, the runtime and the views alike."""
