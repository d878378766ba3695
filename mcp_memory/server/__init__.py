"""MCP, REST and the dashboard: each translates a request, calls core and translates back."""
