"""What an operator sees of the HTTP server: health, metrics and the log."""
