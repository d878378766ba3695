"""The outside world: files, LanceDB, the embedding model and the language model."""
