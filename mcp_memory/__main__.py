from mcp_memory.entry import main

main()
