"""`mcp-memory import`, `export` and `reembed`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from mcp_memory.cli import importing, options, terminal
from mcp_memory.cli.progress import run_with_progress
from mcp_memory.files import replacing

if TYPE_CHECKING:
    from mcp_memory.core.backing_up import ExportFormat
    from mcp_memory.core.memory import AsyncMemory
    from mcp_memory.core.use_cases import Progress
    from mcp_memory.settings import Settings


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option("--discover", is_flag=True, help="In place of FILE: list what coding clients keep here, and ask.")
@options.id_option("user", "The user of the records that name none.")
@click.option("--reassign", is_flag=True, help="Give --user-id every record, even those that name another user.")
@options.workspace_option("File everything under this workspace")
@click.option("--since", metavar="DATE", callback=options.not_blank, help="Leave out what is older, as in 2026-03-01.")
@click.option("--sync", is_flag=True, help="Also retire what the files no longer hold, unless it was edited.")
@click.option("--extract", is_flag=True, help="Then draw facts from the conversations, with the language model.")
@click.option("--dry-run", is_flag=True, help="Check every record and report, but store nothing.")
@click.option("--encoding", default="utf-8", show_default=True, help="The file's encoding, such as cp1252 or utf-16.")
@click.option("--date-order", type=click.Choice(["day-first", "month-first"]), help="How to read 01/02/2026.")
@options.yes_option
@options.folder_option
def import_(file: Path | None, discover: bool, extract: bool, yes: bool, folder: str | None, **asked: Any) -> None:
    """Bring in conversations, notes, documents or memories.

    FILE is an export of ChatGPT, Claude, mcp-memory, Mem0, OpenMemory, server-memory or mcp-memory-service; a
    transcript of Claude Code or Codex; Markdown, text, PDF or Word; CSV with a text or memory column; or a folder.
    Nothing is added twice, so an import can be run again. Bad records are named, the rest are stored, and the exit
    status is then 1. `delete --all --origin FILE` undoes an import.
    """
    if (file is None) != discover:
        raise click.UsageError("Give either a FILE, or --discover to look for coding clients' files.")
    if extract:
        importing.check_extraction(folder, dry_run=asked["dry_run"])
    paths = [file] if file else importing.discovered(folder, asked, yes=yes)
    problems = sum(importing.import_path(each, folder, asked, is_named=discover) for each in paths)
    if extract:
        importing.extract(paths, folder, asked["user_id"], yes=yes)
    if problems:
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

    terminal.note(run_with_progress("Exporting", write, folder, shown=str(file) != "-"))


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
            f"Moved {terminal.memories(count)} to {name}. Clients and servers follow, unless they set "
            "MCP_MEMORY_EMBEDDING_MODEL. On another machine, a folder must be named by that variable."
        )

    _check_default_is_meant(options.settings_of(folder, embedding_model=model))
    terminal.say(run_with_progress("Embedding", move, folder, embedding_model=model))


def _check_default_is_meant(settings: "Settings") -> None:
    """Clients follow the store's model, so an unset variable does not show that the user wants the default back."""
    import anyio

    from mcp_memory.core.store_model import recorded_model

    if "embedding_model" in settings.model_fields_set:
        return
    if (present := anyio.run(recorded_model, settings)) not in (None, settings.embedding_model):
        terminal.note(
            f"This store uses {present}. No --model was given, so it moves to the default, "
            f"{settings.embedding_model}, which reads only English."
        )
        if sys.stdin.isatty():  # A script has nobody to ask.
            click.confirm("Move it?", abort=True, err=True)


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
