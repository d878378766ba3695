"""The MCP server: its tools, its guidance and its protocol."""
