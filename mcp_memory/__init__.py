"""One private, local memory that all your MCP clients share."""
