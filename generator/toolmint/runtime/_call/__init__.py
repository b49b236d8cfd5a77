"""A call's way through the executor. `pipeline` puts the stages in order."""
