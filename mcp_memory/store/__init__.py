"""The one entrance to all that is on disk."""
