"""The MCP clients that we can set up: where each keeps its servers, and how it spells them."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ClientApp:
    name: str
    title: str
    config_path: Callable[[], Path]
    servers_key: str = "mcpServers"
    names_transport: bool = False
    url_key: str | None = "url"  # None: its file holds local commands only
    variable_syntax: str = "${env:%s}"

    def is_present(self) -> bool:
        """Whether the client has run here: each makes its folder at first start, its file perhaps later."""
        path = self.config_path()
        folder = claude_code_folder() if self.name == "claude-code" else path.parent
        return path.exists() or folder.is_dir()


def claude_code_folder() -> Path:
    return _folder("CLAUDE_CONFIG_DIR", ".claude")


def _folder(variable: str, default_in_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default_in_home)


def _application_data() -> Path:
    """Electron's rule. platformdirs differs from it, as it heeds XDG variables on macOS."""
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    if sys.platform == "win32":
        return _folder("APPDATA", "AppData/Roaming")
    return _folder("XDG_CONFIG_HOME", ".config")


def _claude_desktop_config() -> Path:
    folders = [_application_data() / "Claude"]
    if sys.platform == "win32":
        # The MSIX build has a private copy of the roaming folder, whose files hide those of the real one.
        folders[:0] = _folder("LOCALAPPDATA", "AppData/Local").glob("Packages/Claude_*/LocalCache/Roaming/Claude")
    candidates = [folder / "claude_desktop_config.json" for folder in folders]
    return next((path for path in candidates if path.exists()), candidates[0])


CLIENTS = {
    client.name: client
    for client in (
        ClientApp("claude-desktop", "Claude Desktop", _claude_desktop_config, url_key=None),
        ClientApp(
            "claude-code",
            "Claude Code",
            lambda: _folder("CLAUDE_CONFIG_DIR", "") / ".claude.json",
            names_transport=True,
            variable_syntax="${%s}",
        ),
        ClientApp("cursor", "Cursor", lambda: Path.home() / ".cursor/mcp.json"),
        ClientApp(
            "vscode",
            "VS Code",
            lambda: _application_data() / "Code/User/mcp.json",
            servers_key="servers",
            names_transport=True,
        ),
        ClientApp(
            "windsurf", "Windsurf", lambda: Path.home() / ".codeium/windsurf/mcp_config.json", url_key="serverUrl"
        ),
    )
}
