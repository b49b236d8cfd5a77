"""Compare two versions of a package: their tools, and the names that are generated for them."""
