"""Running a long command under a progress bar."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from mcp_memory.cli import options

if TYPE_CHECKING:
    from mcp_memory.core.memory import AsyncMemory
    from mcp_memory.core.use_cases import Progress

T = TypeVar("T")


def run_with_progress(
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
