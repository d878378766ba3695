"""`mcp-memory hook`, for `--help`. The entry point runs the hook without loading click."""

import click


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def hook(args: tuple[str, ...]) -> None:
    """Answer one event of a client's hooks."""
    from mcp_memory.cli.hook import main

    main(list(args))
