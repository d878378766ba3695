import json
import os
import runpy
import stat
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcp_memory.cli.commands.install import install, uninstall
from mcp_memory.cli.setup import hook, jsonc
from mcp_memory.cli.setup.clients import CLIENTS
from mcp_memory.cli.setup.registration import DEFAULT_URL, ONE_PERSON, this_program
from mcp_memory.errors import ConfigurationError

ROOT = Path(__file__).parents[2]
OTHER = {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]}
COMMENTED = """\
// my servers
{
    "theme": "dunkel ☾", /* not ours */
    "mcpServers": {
        "notes": {"url": "https://notes.example/mcp?q=/*,}"} // keep this one
    },
    "unknown": [1.50, 2,],
}
"""


def empty_home(folder, monkeypatch):
    """Points every variable that leads to a client's file or to the memories at `folder`."""
    folder.mkdir()
    for name in list(os.environ):
        if name.startswith(("MCP_MEMORY_", "XDG_", "CLAUDE_", "ANTHROPIC_", "AWS_")):
            monkeypatch.delenv(name)
    for name, value in {"HOME": "", "USERPROFILE": "", "APPDATA": "Roaming", "LOCALAPPDATA": "Local"}.items():
        monkeypatch.setenv(name, str(folder / value))
    return folder


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    return empty_home(tmp_path / "my home", monkeypatch)


@pytest.fixture
def cursor(home):
    (home / ".cursor").mkdir()
    return home / ".cursor/mcp.json"


def run_install(*args, exit_code=0):
    result = CliRunner().invoke(install, [*args, "--no-download"], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def run_uninstall(*args):
    result = CliRunner().invoke(uninstall, args, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read(path):
    return jsonc.loads(path.read_text(encoding="utf-8"))


def servers(path):
    return read(path)["mcpServers"]


def write_servers(path, **entries):
    path.write_text(json.dumps({"mcpServers": entries}, indent=2))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("platform", "application_data"),
    [("linux", ".config"), ("darwin", "Library/Application Support"), ("win32", "Roaming")],
)
def test_each_client_is_looked_for_where_it_keeps_its_file(home, monkeypatch, platform, application_data):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        paths = {name: client.config_path().relative_to(home).as_posix() for name, client in CLIENTS.items()}
    assert paths == {
        "claude-desktop": f"{application_data}/Claude/claude_desktop_config.json",
        "claude-code": ".claude.json",
        "cursor": ".cursor/mcp.json",
        "vscode": f"{application_data}/Code/User/mcp.json",
        "windsurf": ".codeium/windsurf/mcp_config.json",
    }


def test_the_msix_build_of_claude_desktop_gets_the_file_that_it_reads(home, monkeypatch):
    private = home / "Local/Packages/Claude_abc123/LocalCache/Roaming/Claude"
    private.mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        path = CLIENTS["claude-desktop"].config_path()
    assert path.parent == private


def test_claude_code_follows_its_config_folder_variable(home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    run_install("claude-code", "--hook")
    assert set(files_in(home)) == {home / "work/.claude.json", home / "work/settings.json"}


@pytest.mark.parametrize("name", CLIENTS)
def test_install_writes_the_manifest_with_an_absolute_command(name):
    run_install(name)
    client = CLIENTS[name]
    expected = read(ROOT / f"manifests/{name}.json")
    command, *args = this_program()
    expected[client.servers_key]["memory"].update(command=command, args=[*args, "serve"])
    assert read(client.config_path()) == expected
    assert Path(command).is_absolute()
    assert Path(command).is_file()


@pytest.mark.parametrize("name", ["claude-code", "cursor", "vscode", "windsurf"])
def test_install_with_a_url_writes_the_http_manifest(name):
    run_install(name, "--url", DEFAULT_URL)
    assert read(CLIENTS[name].config_path()) == read(ROOT / f"manifests/{name}-http.json")


def test_the_manifests_are_what_their_script_writes():
    generated = runpy.run_path(str(ROOT / "packaging/manifests.py"))["manifests"]()
    assert {path.name: read(path) for path in (ROOT / "manifests").glob("*.json")} == generated


def test_the_bundle_and_the_registry_entry_agree_with_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    bundle, entry = read(ROOT / "packaging/manifest.json"), read(ROOT / "server.json")
    assert bundle["version"] == entry["version"] == project["version"]
    assert bundle["server"]["mcp_config"]["env"] == ONE_PERSON
    [package] = entry["packages"]
    assert package["registryType"] == "mcpb"
    assert package["identifier"].endswith(f"/mcp-memory-{project['version']}.mcpb")


def test_without_a_name_only_the_clients_present_are_set_up(home, cursor):
    (home / ".claude").mkdir()
    run_install()
    assert set(files_in(home)) == {cursor, home / ".claude.json"}


def test_with_no_client_present_the_error_lists_the_names():
    with pytest.raises(ConfigurationError, match=r"Found no MCP client.*windsurf"):
        run_install()


LAYOUTS = {
    "comments": COMMENTED,
    "BOM and CRLF": "\ufeff" + COMMENTED.replace("\n", "\r\n"),
    "tabs": COMMENTED.replace("    ", "\t"),
    "trailing comma": '{\n  "mcpServers": {\n    "notes": {},\n  },\n}',
    "one line": '{"mcpServers":{"notes":{}}}',
    "no servers yet": '{\n  "mcpServers": {}\n}\n',
    "only a comment inside": '{\n  "mcpServers": {\n    // "old": {}\n  }\n}\n',
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_install_adds_only_our_entry_and_uninstall_restores_every_byte(cursor, text):
    cursor.write_bytes(text.encode())
    run_install("cursor")
    installed = read(cursor)
    assert installed["mcpServers"].pop("memory")["env"] == ONE_PERSON
    assert installed == jsonc.loads(text)
    run_uninstall("cursor")
    assert cursor.read_bytes() == text.encode()


def test_the_new_entry_takes_the_indentation_and_line_ends_of_the_file(cursor):
    cursor.write_bytes(COMMENTED.replace("\n", "\r\n").encode())
    run_install("cursor")
    content = cursor.read_bytes()
    assert b'"}, // keep this one\r\n        "memory": {\r\n            "command": ' in content
    assert content.count(b"\n") == content.count(b"\r\n")


@pytest.mark.parametrize("text", ["", " \n", "\ufeff", "// nothing yet", "{}", '{"mcpServers": null}'])
def test_a_file_that_holds_nothing_yet_is_filled(cursor, text):
    cursor.write_bytes(text.encode())
    run_install("cursor")
    assert list(servers(cursor)) == ["memory"]


def test_a_second_run_changes_nothing(home, cursor):
    cursor.write_text(COMMENTED, encoding="utf-8")
    run_install(*CLIENTS, "--hook")
    before = files_in(home)
    assert run_install(*CLIENTS, "--hook").count("already registered") == len(CLIENTS) + 1
    assert files_in(home) == before


def test_a_dry_run_shows_the_change_without_the_neighbours_and_writes_nothing(home, cursor):
    write_servers(cursor, notes={"env": {"TOKEN": "hunter2"}})
    before = files_in(home)
    output = run_install("cursor", "vscode", "--dry-run")
    assert '+    "memory": {' in output
    assert "hunter2" not in output
    assert files_in(home) == before


def test_the_file_keeps_its_mode_and_the_backup_is_as_private(cursor):
    cursor.write_bytes(COMMENTED.encode())
    cursor.chmod(0o640)
    mode = cursor.stat().st_mode
    run_install("cursor")
    backup = cursor.with_name("mcp.json.mcp-memory.bak")
    assert backup.read_bytes() == COMMENTED.encode()
    assert cursor.stat().st_mode == backup.stat().st_mode == mode


def test_a_symlink_stays_and_its_target_changes(home, cursor):
    target = home / "dotfiles.json"
    target.write_text("{}")
    cursor.symlink_to(target)
    run_install("cursor")
    assert cursor.is_symlink()
    assert "memory" in servers(target)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n// fine\n"a": 1\n"b": 2}', "line 4"),
        (b'{"a": 1 /* never closed', "not valid JSON"),
        (b"[]", "should hold a JSON object"),
        (b'{"mcpServers": []}', '"mcpServers" in'),
        (b'{"mcpServers": {"memory": {"command": "mcp-memory", "args": ["serve"], "env": "A=1"}}}', '"env" in'),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_edited_safely_is_left_alone_and_the_others_are_done(cursor, content, cause):
    cursor.write_bytes(content)
    assert cause in run_install("cursor", "windsurf", exit_code=1)
    assert files_in(cursor.parent) == {cursor: content}
    assert "memory" in servers(CLIENTS["windsurf"].config_path())


def test_a_read_only_file_is_left_alone(cursor):
    cursor.write_text("{}")
    cursor.chmod(stat.S_IRUSR)
    assert "read-only" in run_install("cursor", exit_code=1)
    assert cursor.read_text() == "{}"


@pytest.mark.parametrize(
    "other",
    [OTHER, {"url": "https://memory.example/mcp"}, {"command": "uvx", "args": ["mcp-memory-service", "serve"]}],
)
def test_another_server_called_memory_is_neither_replaced_nor_removed(cursor, other):
    write_servers(cursor, memory=other)
    assert "--name mcp-memory" in run_install("cursor", exit_code=1)
    run_install("cursor", "--name", "mcp-memory")
    assert list(servers(cursor)) == ["memory", "mcp-memory"]
    assert "another server" in run_uninstall()
    assert servers(cursor) == {"memory": other}


def test_uninstall_with_a_name_removes_only_that_registration(cursor):
    run_install("cursor")
    run_install("cursor", "--name", "work")
    run_uninstall("--name", "work")
    assert list(servers(cursor)) == ["memory"]


def test_installing_again_mends_the_command_and_keeps_what_the_user_added(cursor):
    cursor.write_text("""{"mcpServers": {"memory": {
        "command": "C:\\\\gone\\\\python.exe", "args": ["-m", "mcp_memory", "serve", "--read-only"],
        "env": {"MCP_MEMORY_USER_ID": "ines", /* for work */ "TZ": "UTC"}, "disabled": true}}}""")
    run_install("cursor")
    command, *args = this_program()
    assert servers(cursor)["memory"] == {
        "command": command,
        "args": [*args, "serve", "--read-only"],
        "env": {"MCP_MEMORY_USER_ID": "ines", "TZ": "UTC", "MCP_MEMORY_SCOPE_MATCH": "broad"},
        "disabled": True,
    }
    assert "/* for work */" in cursor.read_text()


@pytest.mark.parametrize("folder", ["~/my notes", "my notes"])
def test_the_data_folder_is_carried_as_an_absolute_path_and_keys_are_not(home, cursor, monkeypatch, folder):
    monkeypatch.chdir(home)
    monkeypatch.setenv("MCP_MEMORY_DIR", folder)
    monkeypatch.setenv("MCP_MEMORY_API_KEY", "a-long-secret-for-this-test")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another-secret")
    run_install("cursor")
    assert servers(cursor)["memory"]["env"] == ONE_PERSON | {"MCP_MEMORY_DIR": str(home / "my notes")}


def test_other_store_settings_are_carried_and_those_for_http_or_extraction_are_not(home, cursor, monkeypatch):
    (home / "minilm").mkdir()
    monkeypatch.chdir(home)
    carried = {"MCP_MEMORY_URI": "s3://bucket/mine", "MCP_MEMORY_USER_ID": "ines", "XDG_DATA_HOME": str(home)}
    dropped = {"MCP_MEMORY_PORT": "9000", "MCP_MEMORY_EXTRACTION": "on", "ANTHROPIC_API_KEY": "secret"}
    for name, value in (carried | dropped | {"MCP_MEMORY_EMBEDDING_MODEL": "minilm"}).items():
        monkeypatch.setenv(name, value)
    assert "Extraction is not copied" in run_install("cursor")
    assert servers(cursor)["memory"]["env"] == ONE_PERSON | carried | {
        "MCP_MEMORY_EMBEDDING_MODEL": str(home / "minilm")
    }


def test_a_url_registration_names_the_key_variable_instead_of_the_key(home, cursor, monkeypatch):
    monkeypatch.setenv("MCP_MEMORY_API_KEY", "a-long-secret-for-this-test")
    run_install("cursor", "claude-code", "--url", DEFAULT_URL)
    assert servers(cursor)["memory"]["headers"] == {"Authorization": "Bearer ${env:MCP_MEMORY_API_KEY}"}
    assert servers(home / ".claude.json")["memory"]["headers"] == {"Authorization": "Bearer ${MCP_MEMORY_API_KEY}"}


def test_a_new_url_does_not_inherit_the_old_token_and_can_be_uninstalled(cursor):
    write_servers(cursor, memory={"url": DEFAULT_URL, "headers": {"Authorization": "Bearer local"}})
    run_install("cursor", "--url", "https://memory.example/mcp")
    assert "Authorization" not in servers(cursor)["memory"]["headers"]
    run_uninstall()
    assert servers(cursor) == {}


def test_changing_the_transport_leaves_nothing_of_the_old_one(cursor):
    run_install("cursor")
    run_install("cursor", "--url", DEFAULT_URL)
    assert servers(cursor)["memory"] == {"url": DEFAULT_URL}


@pytest.mark.parametrize(
    ("args", "exit_code", "advice"),
    [
        (["claude-desktop", "--url", DEFAULT_URL], 1, "takes no URL"),
        (["cursor", "--url", "localhost:8765"], 2, "whole address"),
        (["cursor", "--hook"], 2, "install claude-code --hook"),
    ],
)
def test_a_request_that_cannot_work_is_refused_with_advice(home, args, exit_code, advice):
    assert advice in run_install(*args, exit_code=exit_code)
    assert files_in(home) == {}


@pytest.mark.parametrize(
    "text",
    [
        '{\n  "model": "opus" // mine\n}\n',
        '{\n  "hooks": {\n    "SessionStart": [\n      {"hooks": [{"command": "date"}]}\n    ]\n  }\n}',
    ],
)
def test_the_hook_joins_the_users_settings_and_leaves_without_a_trace(home, monkeypatch, text):
    monkeypatch.setenv("MCP_MEMORY_DIR", str(home / "my notes"))
    settings = hook.settings_path()
    settings.parent.mkdir()
    settings.write_bytes(text.encode())
    run_install("claude-code", "--hook")
    [ours] = read(settings)["hooks"]["SessionStart"][-1]["hooks"]
    flags = ["--user-id", "default", "--scope-match", "broad", "--dir", str(home / "my notes")]
    assert [ours["command"], *ours["args"]] == [*this_program(), "context", *flags]
    run_uninstall()
    assert settings.read_bytes() == text.encode()


def test_the_hook_follows_the_user_that_the_server_entry_names(home):
    run_install("claude-code", "--hook")
    config = home / ".claude.json"
    config.write_text(config.read_text().replace('"default"', '"ines"'))
    run_install("claude-code", "--hook")
    [group] = read(hook.settings_path())["hooks"]["SessionStart"]
    assert group["hooks"][0]["args"][-4:] == ["--user-id", "ines", "--scope-match", "broad"]


def test_with_a_bucket_the_hook_gets_no_folder_and_install_says_what_is_not_copied(home, monkeypatch):
    monkeypatch.setenv("MCP_MEMORY_DIR", str(home))
    monkeypatch.setenv("MCP_MEMORY_URI", "s3://bucket/mine")
    output = run_install("claude-code", "--hook")
    assert "AWS_*" in output
    assert "Claude Code: MCP_MEMORY_URI" in output
    assert "--dir" not in hook.settings_path().read_text()


def hook_args():
    [group] = read(hook.settings_path())["hooks"]["SessionStart"]
    return group["hooks"][0]["args"]


@pytest.mark.parametrize("flag", [["--dir", "/notes"], ["--dir=/notes"]])
def test_the_hook_gets_the_folder_that_a_flag_of_the_server_names(home, flag):
    env = {"MCP_MEMORY_DIR": "/overruled", "MCP_MEMORY_URI": "s3://overruled/too"}
    write_servers(home / ".claude.json", memory={"command": "mcp-memory", "args": ["serve", *flag], "env": env})
    run_install("claude-code", "--hook")
    assert hook_args()[-2:] == ["--dir", "/notes"]


def test_a_hook_moves_with_its_server_but_not_to_a_second_one(home, monkeypatch):
    run_install("claude-code", "--hook")
    monkeypatch.setenv("MCP_MEMORY_DIR", str(home / "moved"))
    run_install("claude-code")
    assert hook_args()[-2:] == ["--dir", str(home / "moved")]
    monkeypatch.setenv("MCP_MEMORY_DIR", str(home / "work"))
    run_install("claude-code", "--name", "work")
    assert hook_args()[-2:] == ["--dir", str(home / "moved")]


def test_a_hook_loses_its_folder_when_the_server_moves_to_a_bucket(home, monkeypatch):
    monkeypatch.setenv("MCP_MEMORY_DIR", str(home))
    run_install("claude-code", "--hook")
    monkeypatch.setenv("MCP_MEMORY_URI", "s3://bucket/mine")
    run_install("claude-code", "--hook")
    assert "--dir" not in hook_args()


def test_the_dashboards_address_gets_a_warning():
    assert "end in /mcp" in run_install("cursor", "--url", DEFAULT_URL.removesuffix("mcp"))
    assert "end in /mcp" not in run_install("vscode", "--url", DEFAULT_URL)
