"""Each user's memories in RAM, and the cache that holds them."""
