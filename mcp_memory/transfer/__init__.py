"""Moving memories in, out, and to another embedding model."""
