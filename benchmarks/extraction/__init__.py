"""How well a language model extracts facts, on model-labelled conversations."""
