"""`mcp-memory doctor`."""

import click

from mcp_memory.cli import options
from mcp_memory.cli.commands.install import whole_address
from mcp_memory.cli.terminal import harmless

_STYLES = {"ok": "green", "note": "yellow", "FAIL": "bold red"}


@click.command()
@options.folder_option
@click.option("--url", callback=whole_address, help="Instead, check a server from outside, as a connector finds it.")
def doctor(folder: str | None, url: str | None) -> None:
    """Check the store, model, keys and each client's set-up."""
    import anyio

    if failures := anyio.run(_report, folder, url):
        click.echo(f"\n{failures} of the checks failed.")
        raise click.exceptions.Exit(1)


async def _report(folder: str | None, url: str | None) -> int:
    """Prints each finding as it comes, since a check can take seconds, and counts the failures."""
    from rich.console import Console
    from rich.text import Text

    from mcp_memory.cli.setup.checkup import findings, findings_from_outside

    console = Console(soft_wrap=True)  # a command in a remedy stays in one piece, for copying
    failures = 0
    async for finding in findings_from_outside(url) if url else findings(folder):
        verdict = (f"{finding.verdict:<6}", _STYLES[finding.verdict])
        console.print(Text.assemble(verdict, (harmless(f"{finding.subject}: "), "bold"), harmless(finding.detail)))
        failures += finding.verdict == "FAIL"
    return failures
