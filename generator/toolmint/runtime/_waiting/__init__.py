"""How a call waits, in sync and async code alike."""
