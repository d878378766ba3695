"""How preferences are learned, and which of them a model is told."""
