"""`mcp-memory import`, `export` and `reembed`."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

import click

from mcp_memory.cli import options, terminal
from mcp_memory.files import replacing

if TYPE_CHECKING:
    from mcp_memory.core.memory import AsyncMemory
    from mcp_memory.core.transfer import ExportFormat, Progress
    from mcp_memory.transfer.formats.entries import ImportReport

T = TypeVar("T")

_USERS_NAMED = 5


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@options.id_option("user", "The user of the records that name none.")
@click.option("--reassign", is_flag=True, help="Give --user-id every record, even those that name another user.")
@click.option("--dry-run", is_flag=True, help="Check every record and report, but store nothing.")
@click.option("--encoding", default="utf-8", show_default=True, help="The file's encoding, such as cp1252 or utf-16.")
@click.option("--date-order", type=click.Choice(["day-first", "month-first"]), help="How to read 01/02/2026.")
@options.folder_option
def import_(file: Path, folder: str | None, **asked: Any) -> None:
    """Bring in a backup, another server's memories, Markdown or CSV.

    FILE is an export of mcp-memory, Mem0, OpenMemory, server-memory or mcp-memory-service, a CSV file with a text or
    memory column, or a Markdown note or a folder of them. Nothing is added twice, so an import can be run again.
    Bad records are named, the rest are stored, and the exit status is then 1.
    """
    report = _run("Importing", lambda memory, progress: memory.import_file(file, on_progress=progress, **asked), folder)
    terminal.note(*(f"{each.place}: {each.cause}" for each in report.problems))
    terminal.note(*(f"Note: {each}" for each in report.warnings))
    terminal.say("\n".join(_summary(report, dry_run=asked["dry_run"])))
    if report.problems:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path), default="-")
@click.option(
    "--format",
    "chosen",
    type=click.Choice(["jsonl", "markdown"]),
    help="jsonl is a backup, markdown is for reading.  [default: markdown if FILE ends in .md, else jsonl]",
)
@options.scope_options
@options.folder_option
def export(file: Path, chosen: "ExportFormat | None", folder: str | None, **ids: Any) -> None:
    """Write a backup that import restores, or Markdown to read.

    It covers the whole store, unless an id narrows it. Without FILE it goes to standard output. An existing FILE is
    replaced only by an export that is whole, and not empty.
    """
    if not chosen and file.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        raise click.UsageError("There is no export for spreadsheets. End the name in .jsonl, or in .md to read it.")
    form: ExportFormat = chosen or ("markdown" if file.suffix.lower() in (".md", ".markdown") else "jsonl")

    async def write(memory: "AsyncMemory", progress: "Progress") -> str:
        count = 0

        def counted(done: int, total: int) -> None:
            nonlocal count
            count = done
            progress(done, total)

        store = memory.settings.uri or memory.settings.dir
        lines = memory.export(form, on_progress=counted, **ids)
        with _destination(file) as output:
            async for line in lines:
                output.write(line.encode())
            # A mistyped folder or id must not cost the last backup.
            if not count and file.is_file() and file.stat().st_size:
                raise click.ClickException(
                    f"No memory matches in {store}, so {file} was kept. Check the folder and ids, or name a new file."
                )
        return f"Exported {terminal.memories(count)} from {store}."

    terminal.note(_run("Exporting", write, folder, shown=str(file) != "-"))


@click.command()
@click.option(
    "--model",
    callback=options.not_blank,
    help="A fastembed model or a local folder.  [default: MCP_MEMORY_EMBEDDING_MODEL]",
)
@options.folder_option
def reembed(model: str | None, folder: str | None) -> None:
    """Move the store to another embedding model.

    The store stays in use, on its old model, until one commit at the end. An interruption before that changes nothing.
    """

    async def move(memory: "AsyncMemory", progress: "Progress") -> str:
        count, name = await memory.reembed(on_progress=progress), memory.settings.embedding_model
        if count is None:
            store = memory.settings.uri or memory.settings.dir
            return f"Nothing to do: {store} has no vectors of a model other than {name}."
        return (
            f"Moved {terminal.memories(count)} to {name}. Set the variable below, run `mcp-memory install` to give it "
            f"to your clients, and restart them and every server on this store.\nMCP_MEMORY_EMBEDDING_MODEL={name}"
        )

    terminal.say(_run("Embedding", move, folder, embedding_model=model))


def _run(
    label: str,
    work: "Callable[[AsyncMemory, Progress], Awaitable[T]]",
    folder: str | None,
    *,
    shown: bool = True,
    **flags: Any,
) -> T:
    """Does the work on the store, under a progress bar if there is a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (label, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    hidden = not (shown and console.is_terminal)
    with progress.Progress(*columns, console=console, transient=True, disable=hidden, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=None)

        def advance(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        return options.run(lambda memory: work(memory, advance), folder, **flags)


@contextmanager
def _destination(file: Path) -> Iterator[IO[bytes]]:
    """A file is private to the user, and takes the place of the last backup only when it is on the disk."""
    try:
        if str(file) == "-" or (file.exists() and not file.is_file()):
            with click.open_file(file, "wb") as stream:
                yield stream
                stream.flush()
            return
        with replacing(file.resolve()) as staged:
            yield staged
    except BrokenPipeError:
        raise  # click ends quietly when the reader, such as head, has had enough.
    except OSError as error:
        raise click.ClickException(f"Cannot write {file}: {error.strerror}. Check the folder and its space.") from error


def _summary(report: "ImportReport", *, dry_run: bool) -> Iterator[str]:
    users = [f"{count:,} for {f'user {user}' if user else 'no user'}" for user, count in report.added.items()]
    if len(users) > _USERS_NAMED:
        users = [f"for {len(users):,} users"]
    added = f"{'Would add' if dry_run else 'Added'} {terminal.memories(sum(report.added.values()))}"
    yield f"Read as {report.format}. {added}{': ' if users else ''}{', '.join(users)}."
    if report.already_there:
        yield f"Already there: {report.already_there:,}."
    for kind, count in report.skipped.items():
        yield f"Left out ({kind}): {count:,}."
    if report.problems:
        yield f"Problems, named above: {len(report.problems):,}."
    if dry_run:
        yield "This was a dry run, so nothing was stored."
