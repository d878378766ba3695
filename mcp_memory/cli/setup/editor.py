"""Making the changes of one `install` or `uninstall`, and saying what became of each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import click

from mcp_memory.cli.setup.config_file import ConfigFile
from mcp_memory.errors import ConfigurationError


@dataclass
class Editor:
    dry_run: bool
    done: str  # as in "Cursor: registered in FILE"
    idle: str
    failures: int = 0
    saved: set[Path] = field(default_factory=set)

    def edit(self, title: str, path: Path, change: Callable[[ConfigFile], None]) -> bool:
        """Whether it went well. One client's broken file does not keep the others from being set up."""
        try:
            config = ConfigFile(path)
            change(config)
            click.echo(f"{title}: {self._outcome(config)}")
        except ConfigurationError as error:
            click.secho(f"{title}: left alone. {error}", fg="red", err=True)
            self.failures += 1
            return False
        return True

    def exit_if_any_failed(self) -> None:
        if self.failures:
            raise click.exceptions.Exit(1)

    def _outcome(self, config: ConfigFile) -> str:
        if not config.changed:
            return f"{self.idle} {config.path}"
        if self.dry_run:
            return f"would be {self.done} {config.path}\n{config.diff()}"
        # A file that holds both servers and hooks is saved twice, and its backup is from before the first time.
        back_up = config.path.exists() and config.path not in self.saved
        config.save(back_up=back_up)
        self.saved.add(config.path)
        return f"{self.done} {config.path}" + (f" (backup: {config.backup.name})" if back_up else "")
