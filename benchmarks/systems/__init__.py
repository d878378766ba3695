"""The servers under test, behind one interface."""

from benchmarks.systems.base import Memory, Message, Run, System
from benchmarks.systems.mem0_library import Mem0
from benchmarks.systems.memory_service import Service
from benchmarks.systems.ours import Ours

OURS = Ours()
SYSTEMS: dict[str, System] = {system.name: system for system in (OURS, Mem0(), Service())}

__all__ = ["OURS", "SYSTEMS", "Memory", "Message", "Run", "System"]
