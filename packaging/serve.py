"""The bundle's entry point. Its host runs a file, and may pass it no arguments."""

import sys

from mcp_memory.entry import main

sys.argv[1:] = ["serve", "--shared"]
main()
