"""`mcp-memory repair`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from mcp_memory.cli import options, terminal

if TYPE_CHECKING:
    from mcp_memory.records import RepairReport


@click.command()
@options.yes_option
@options.json_option
@options.folder_option
def repair(yes: bool, as_json: bool, folder: str | None) -> None:
    """Set damaged files aside, and keep the rest.

    It shows what would be lost, and asks first. Nothing that was deleted comes back.
    """
    if not yes:
        report = options.run(lambda memory: memory.repair(dry_run=True), folder)
        if report.damage:
            terminal.note(*_lines(report))
            _confirm()
    if yes or report.damage:
        report = options.run(lambda memory: memory.repair(), folder)
    if as_json:
        return terminal.print_json(asdict(report))
    if not report.damage:
        return terminal.say("Nothing is damaged.")
    for line in _lines(report):
        terminal.say(line)
    return terminal.say(
        f"Repaired. The damaged files are in {report.set_aside_in}. They can hold memories' text, so the next delete "
        "or erasure removes them; copy them elsewhere to keep them."
    )


def _lines(report: "RepairReport") -> list[str]:
    return [
        line for each in report.damage for line in (*(f"Damaged: {name}" for name in each.files), f"  {each.outcome}")
    ]


def _confirm() -> None:
    try:
        click.confirm("Repair the store?", abort=True, err=True)
    except click.Abort as error:
        raise click.ClickException("Nothing was changed. Answer y, or pass --yes.") from error
