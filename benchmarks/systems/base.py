"""What a section may ask of any system."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from benchmarks.client import Launch, Session, over_stdio
from benchmarks.plan import BenchmarkError
from benchmarks.timing import milliseconds

TOP_K = 10


@dataclass(frozen=True)
class Message:
    content: str
    name: str | None = None
    role: str = "user"

    @property
    def with_speaker(self) -> str:
        return f"{self.name}: {self.content}" if self.name else self.content


@dataclass(frozen=True)
class Run:
    messages: Sequence[Message]
    id: str | None = None
    timestamp: int | None = None


class Memory(ABC):
    """A running server. Adds and searches return the ids of memories."""

    def __init__(self, session: Session) -> None:
        self.session = session

    @abstractmethod
    async def add(self, user: str, text: str) -> str: ...

    @abstractmethod
    async def search(self, user: str, query: str) -> list[str]: ...

    async def add_run(self, user: str, run: Run) -> list[str]:
        return [await self.add(user, message.with_speaker) for message in run.messages]

    async def add_fact(self, user: str, text: str, workspace: str | None, made: datetime) -> str:
        return await self.add(user, text)

    async def ask(self, user: str, query: str, workspace: str | None) -> tuple[list[str], str | None]:
        """The ids, and how well they match if the system says so."""
        return await self.search(user, query), None

    async def find(self, user: str, query: str) -> None:
        """Search a filled store, where an empty answer would time the wrong work."""
        if not await self.search(user, query):
            raise BenchmarkError(f"Nothing was found for {user}: {query!r}")

    async def time_searches(self, user: str, queries: Sequence[str]) -> list[float]:
        return [await milliseconds(self.find(user, query)) for query in queries]


class System(ABC):
    name: str
    title: str
    memory: type[Memory]
    rankings: Sequence[Mapping[str, str]] = ({},)  # settings to try; recall reports the best for each set

    @abstractmethod
    def install(self) -> None:
        """Fetch whatever is missing, so that no download is timed."""

    @abstractmethod
    async def verify(self, empty_folder: Path) -> None:
        """Raise unless the keyword signal and our embedding model are both at work."""

    @abstractmethod
    def launch(self, folder: Path) -> Launch: ...

    @asynccontextmanager
    async def serve(self, folder: Path, **settings: str | Path) -> AsyncIterator[Memory]:
        launch = self.launch(folder)
        async with over_stdio(self.name, Launch(launch.command, {**launch.settings, **settings})) as session:
            yield self.memory(session)
