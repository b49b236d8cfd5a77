"""Find the tools in a document, and load each with its schemas in their enforced form."""
