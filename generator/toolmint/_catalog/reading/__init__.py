"""From files to the entries of the tools in them."""
