"""Every section, in the order in which they run and are reported. Its targets are in targets.py."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from benchmarks.plan import Plan, Table
from benchmarks.sections import (
    background,
    commands,
    fairness,
    five_clients,
    growth,
    importing,
    load,
    preferences,
    prompts,
    recall,
    replicas,
    scale,
    speed,
    startup,
    writers,
)


@dataclass(frozen=True)
class Section:
    heading: str  # may name a size, in braces
    measure: Callable[[Plan], Awaitable[Table]]
    with_peers: bool = False
    needs_data: bool = False


SECTIONS = {
    "recall": Section("Recall@10", recall.measure, with_peers=True, needs_data=True),
    "prompts": Section("What a prompt is given, among facts and captured turns", prompts.measure, needs_data=True),
    "speed": Section("{memories:,} memories, added one at a time", speed.measure, with_peers=True),
    "startup": Section("Start-up with {memories:,} memories", startup.measure, with_peers=True),
    "five_clients": Section("Five clients, {memories:,} memories", five_clients.measure, with_peers=True),
    "writers": Section("One writer and {clients}", writers.measure, with_peers=True),
    "commands": Section("Commands, {memories:,} memories", commands.measure),
    "preferences": Section("Preferences", preferences.measure),
    "background": Section("Background extraction", background.measure),
    "load": Section("HTTP load for {load_seconds} s", load.measure),
    "fairness": Section("One user's calls during another's heavy ones", fairness.measure),
    "replicas": Section("Replicas on a local SeaweedFS", replicas.measure),
    "scale": Section("Search at scale", scale.measure),
    "many_users": Section("Search among many users", scale.measure_many_users),
    "growth": Section("{long_run_adds:,} single adds", growth.measure),
    "importing": Section("Import of {imported:,} memories", importing.measure),
}
