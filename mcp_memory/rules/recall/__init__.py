"""What a conversation is given without asking, and what is kept of it."""
