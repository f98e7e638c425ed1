"""The `libraries` check: a Linux wheel has, or can get, every library and every symbol that it needs."""
