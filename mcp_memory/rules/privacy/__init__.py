"""What must not be stored, and who has asked not to be remembered."""
