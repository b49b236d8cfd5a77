"""Compare two lists of tools, and say what each difference breaks."""
