"""A virtual environment for each peer, built on first use."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.plan import CACHE, BenchmarkError


@dataclass(frozen=True)
class Environment:
    name: str
    requirements: Sequence[str]

    @property
    def folder(self) -> Path:
        return CACHE / "envs" / self.name

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    def build(self, base_python: str, furnish: Callable[[], None]) -> None:
        """Install the requirements, then let `furnish` add what pip cannot. A finished build is left alone."""
        receipt, wanted = self.folder / "installed.txt", "\n".join(self.requirements)
        if receipt.exists() and receipt.read_text() == wanted:
            return
        print(f"Installing {self.name} into {self.folder}", file=sys.stderr)
        # Debian's Python has no ensurepip, so our own pip does the installing.
        run(base_python, "-m", "venv", "--clear", "--without-pip", self.folder)
        run(sys.executable, "-m", "pip", "--python", self.python, "install", *self.requirements)
        furnish()
        receipt.write_text(wanted)


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchmarkError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout.strip()
