"""How a query is read, and how memories are ranked for it."""
