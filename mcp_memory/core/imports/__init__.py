"""Importing files: storing what `transfer` reads, undoing that, and drawing facts from imported conversations."""
