"""The servers under test, behind one interface."""

from benchmarks.plan import Plan
from benchmarks.systems.base import Memory, Message, Run, System
from benchmarks.systems.mem0_library import Mem0
from benchmarks.systems.memory_service import Service
from benchmarks.systems.ours import Ours
from benchmarks.systems.variants import Released, Shared

OURS, SHARED, RELEASED = Ours(), Shared(), Released()
PEERS = (Mem0(), Service())
SYSTEMS: dict[str, System] = {system.name: system for system in (OURS, SHARED, RELEASED, *PEERS)}

__all__ = ["OURS", "PEERS", "RELEASED", "SHARED", "SYSTEMS", "Memory", "Message", "Run", "System", "chosen"]


def chosen(plan: Plan, *variants: System) -> list[System]:
    """Ours, the peers and these variants of ours, as far as the run includes them."""
    return [system for system in (OURS, *variants, *PEERS) if system.name in plan.systems]
