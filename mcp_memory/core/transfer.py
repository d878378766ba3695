"""Moving memories in and out."""

from mcp_memory.core.part import Part


class Transfer(Part):
    pass
