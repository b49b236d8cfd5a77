"""What a model reads: the shown form of a schema, and providers' views of it."""
