"""Measurements of mcp-memory and its peers; docs/benchmarks.md has the method."""
