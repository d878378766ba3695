"""The Claude Code hook that starts each conversation with the output of `mcp-memory context`."""

from pathlib import Path

from mcp_memory.cli.setup.clients import claude_code_folder
from mcp_memory.cli.setup.config_file import ConfigFile
from mcp_memory.cli.setup.registration import Entry, arguments_after
from mcp_memory.errors import ConfigurationError

# A hook cannot set variables, so these become flags.
FLAGS = {"MCP_MEMORY_USER_ID": "--user-id", "MCP_MEMORY_SCOPE_MATCH": "--scope-match", "MCP_MEMORY_DIR": "--dir"}

_EVENT = "SessionStart"


def settings_path() -> Path:
    return claude_code_folder() / "settings.json"


def hook_entry(program: list[str], env: dict[str, str], previous_args: list[str]) -> Entry:
    """With `args`, Claude Code runs the command without a shell, so no path needs quoting on any system."""
    args = list(previous_args)
    for variable, flag in FLAGS.items():
        place = args.index(flag) if flag in args else len(args)
        if variable in env:
            args[place : place + 2] = [flag, env[variable]]
        elif flag == "--dir" and env.get("MCP_MEMORY_URI"):
            del args[place : place + 2]  # It would win over the bucket.
    return {"type": "command", "command": program[0], "args": [*program[1:], "context", *args]}


def our_hooks(config: ConfigFile) -> list[Entry]:
    return [hook for group in _groups(config) for hook in group.get("hooks", []) if _is_ours(hook)]


def add_hook(config: ConfigFile, program: list[str], env: dict[str, str]) -> None:
    existing = our_hooks(config)
    for hook in existing:
        hook.update(hook_entry(program, env, arguments_after("context", hook) or []))
    if not existing:
        groups = [*_groups(config), {"hooks": [hook_entry(program, env, [])]}]
        config.data["hooks"] = config.section("hooks") | {_EVENT: groups}


def remove_hook(config: ConfigFile) -> None:
    """Containers that held nothing but our hook go with it."""
    if not our_hooks(config):
        return
    groups = _groups(config)
    for group in [group for group in groups if any(map(_is_ours, group.get("hooks", [])))]:
        group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
        if not group["hooks"]:
            groups.remove(group)
    if not groups:
        del config.data["hooks"][_EVENT]
    if not config.data["hooks"]:
        del config.data["hooks"]


def _groups(config: ConfigFile) -> list[Entry]:
    groups = config.section("hooks").get(_EVENT, [])
    if not isinstance(groups, list) or not all(_is_group(group) for group in groups):
        raise ConfigurationError(f'"{_EVENT}" in {config.path} should list groups of hooks. Mend it and try again.')
    return groups


def _is_group(group: object) -> bool:
    return isinstance(group, dict) and isinstance(group.get("hooks", []), list)


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and arguments_after("context", hook) is not None
