"""From users' files to tools with enforced schemas."""
