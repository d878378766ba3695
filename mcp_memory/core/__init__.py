"""The use cases. MCP, REST, the command line and the Python API all go through them."""
