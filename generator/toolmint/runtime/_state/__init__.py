"""What outlasts a call: the store, and the claims and leases in it."""
