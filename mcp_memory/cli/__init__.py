"""The command line. Importing this package loads nothing, since a hook and a relay pass through it."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mcp_memory.cli.group import main

__all__ = ["main"]


def __getattr__(name: str) -> object:
    if name != "main":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mcp_memory.cli.group import main

    return main
