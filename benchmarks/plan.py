"""What one run measures, at which sizes, and where it keeps its files."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache" / "bench"

Figures = dict[str, float]
Table = dict[str, Figures]  # by system, or by case where only ours runs
Results = dict[str, Table]  # by section


class BenchmarkError(Exception):
    """A figure could not be taken, or would not mean what its name says."""


@dataclass(frozen=True)
class Sizes:
    memories: int = 2_000
    samples: int = 200
    starts: int = 5
    large_store: int = 100_000
    huge_store: int = 1_000_000
    users: int = 1_000
    memories_per_user: int = 100
    long_run_adds: int = 20_000
    imported: int = 10_000
    clients: int = 32
    load_seconds: int = 60
    recall_users: int | None = None
    recall_runs: int | None = None


QUICK = Sizes(
    memories=60,
    samples=10,
    starts=1,
    large_store=1_200,
    huge_store=5_000,
    users=15,
    memories_per_user=20,
    long_run_adds=100,
    imported=100,
    clients=4,
    load_seconds=3,
    recall_users=1,
    recall_runs=3,
)


@dataclass(frozen=True)
class Plan:
    systems: tuple[str, ...]  # by name
    sizes: Sizes
    data: Path | None
