"""How commands send to a running service, wait for it, and read what it has stored."""
