"""Answering the hooks of a client: recall at the start and on each prompt, and capture."""
