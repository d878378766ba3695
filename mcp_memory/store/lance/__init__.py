"""The two LanceDB tables, and their rows."""
