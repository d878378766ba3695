from mcp_memory.cli import main

main(prog_name="mcp-memory")
