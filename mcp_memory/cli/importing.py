"""The steps of `mcp-memory import`. They ask between two runs, as Ctrl+C cannot end a question in an event loop."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcp_memory.cli import options, terminal
from mcp_memory.cli.progress import run_with_progress
from mcp_memory.errors import InvalidInputError
from mcp_memory.records import DEFAULT_USER

if TYPE_CHECKING:
    from mcp_memory.core.memory import AsyncMemory
    from mcp_memory.core.use_cases import Progress
    from mcp_memory.transfer.formats.entries import ImportReport

_USERS_NAMED = 5


def import_path(path: Path, folder: str | None, asked: Mapping[str, Any], *, is_named: bool) -> int:
    """Prints the report, and returns the number of its problems."""
    if is_named:
        terminal.say(f"{path}:")
    try:
        report = _imported("Importing", path, folder, asked)
    except KeyboardInterrupt:
        raise click.ClickException("Interrupted. What was stored is kept: run the same command to go on.") from None
    terminal.note(*(f"{each.place}: {each.cause}" for each in report.problems))
    terminal.note(*(f"Note: {each}" for each in report.warnings))
    terminal.say("\n".join(_summary(report, dry_run=asked["dry_run"])))
    return len(report.problems)


def discovered(folder: str | None, asked: Mapping[str, Any], *, yes: bool) -> list[Path]:
    """Lists what there is, and returns what the user wants of it."""
    from mcp_memory.transfer.discovery import discover
    from mcp_memory.transfer.formats.reading import EmptySourceError

    found, has_conversations = [], False
    for what, path in discover():
        try:
            report = _imported("Counting", path, folder, {**asked, "dry_run": True})
        except EmptySourceError:
            continue
        new = sum(report.added.values())
        conversations = f"{_counted(report.conversations, 'conversation')}, " if report.conversations else ""
        terminal.say(f"{what} ({path}): {conversations}{terminal.memories(new + report.already_there)}, {new:,} new")
        found.append(path)
        has_conversations |= bool(report.conversations)
    if not found:
        terminal.say("No transcripts or memory files of Claude Code, Codex or Gemini CLI were found.")
    if has_conversations:
        terminal.note("Imported conversations do not expire, even those that were captured first.")
    if not found or asked["dry_run"]:
        return []
    return found if yes or _agrees("Import them?", "Nothing was imported") else []


def check_extraction(folder: str | None, *, dry_run: bool) -> None:
    if dry_run:
        raise InvalidInputError("--extract counts stored turns, and asks before it sends any. Leave --dry-run out.")
    options.run(lambda memory: memory.check_extraction(), folder)


def extract(paths: Sequence[Path], folder: str | None, user_id: str | None, *, yes: bool) -> None:
    from mcp_memory.core.imports.extracting import ExtractionPlan

    async def planned(memory: "AsyncMemory") -> tuple[ExtractionPlan, str]:
        owner = user_id or memory.settings.user_id or DEFAULT_USER
        plans = [await memory.plan_extraction(each, user_id=owner) for each in paths]
        requests = tuple(each for plan in plans for each in plan.requests)
        return ExtractionPlan(requests, sum(plan.characters for plan in plans)), memory.settings.extraction_model

    async def drawn(memory: "AsyncMemory", progress: "Progress") -> int:
        async with memory:
            return await memory.extract_facts(plan, progress)

    plan, model = options.run(planned, folder)
    if not plan.requests:
        terminal.say("There is no conversation left to draw facts from.")
        return
    requests = _counted(len(plan.requests), "request")
    terminal.say(f"Drawing facts takes {requests} to {model}, with {plan.characters:,} characters of conversation.")
    if yes or _agrees("Send them?", "The conversations are stored, and none was sent"):
        terminal.say(f"Drew {_counted(run_with_progress('Extracting', drawn, folder), 'fact')}.")


def _imported(label: str, path: Path, folder: str | None, asked: Mapping[str, Any]) -> "ImportReport":
    return run_with_progress(label, lambda memory, tell: memory.import_file(path, on_progress=tell, **asked), folder)


def _agrees(question: str, outcome: str) -> bool:
    try:
        agrees = click.confirm(question, err=True)
    except click.Abort:
        agrees = False
    if not agrees:
        terminal.note(f"{outcome}. To go on, answer y or pass --yes.")
    return agrees


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _summary(report: "ImportReport", *, dry_run: bool) -> Iterator[str]:
    users = [f"{count:,} for {f'user {user}' if user else 'no user'}" for user, count in report.added.items()]
    if len(users) > _USERS_NAMED:
        users = [f"for {len(users):,} users"]
    added = f"{'Would add' if dry_run else 'Added'} {terminal.memories(sum(report.added.values()))}"
    yield f"Read as {report.format}. {added}{': ' if users else ''}{', '.join(users)}."
    if report.already_there:
        yield f"Already there: {report.already_there:,}."
    for label, count in (
        ("Conversations", report.conversations),
        ("Retired", report.retired),
        ("Restored", report.restored),
    ):
        if count:
            yield f"{label}: {count:,}."
    for kind, count in report.skipped.items():
        yield f"Left out ({kind}): {count:,}."
    if report.problems:
        yield f"Problems, named above: {len(report.problems):,}."
    if dry_run:
        yield "This was a dry run, so nothing was stored."
