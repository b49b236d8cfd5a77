"""The package on disk, and the cache of what was generated."""
