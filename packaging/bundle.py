"""Build the Claude Desktop bundle and the registry entry that describes it. Run: python packaging/bundle.py [FOLDER]

The bundle holds our source. Its host has uv install the dependencies, whose binaries differ by system.
"""

import hashlib
import json
import sys
import tomllib
import zipfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PYTHON_VERSION = "3.11"  # the one for which constraints.txt is pinned


def build(folder: Path) -> Path:
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    project = pyproject["project"]
    folder.mkdir(parents=True, exist_ok=True)
    bundle = folder / f"{project['name']}-{project['version']}.mcpb"
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, content in sorted(_contents(pyproject).items()):
            # A ZipInfo has a fixed date, so the same source gives the same checksum.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    (folder / "server.json").write_text(_registry_entry(bundle), encoding="utf-8")
    return bundle


def _contents(pyproject: dict[str, Any]) -> dict[str, bytes]:
    sources = [path for path in (ROOT / "mcp_memory").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    extras = [ROOT / "packaging/manifest.json", ROOT / "packaging/serve.py", ROOT / "LICENSE"]
    return {
        **{path.relative_to(ROOT).as_posix(): path.read_bytes() for path in sources},
        **{path.name: path.read_bytes() for path in extras},
        "pyproject.toml": _runtime_pyproject(pyproject).encode(),
        ".python-version": f"{PYTHON_VERSION}\n".encode(),
    }


def _runtime_pyproject(pyproject: dict[str, Any]) -> str:
    """Ours without the extras, which uv would resolve too, and with the tested versions."""
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    tables = {
        "build-system": pyproject["build-system"],
        "project": {key: pyproject["project"][key] for key in ("name", "version", "dependencies")}
        | {"requires-python": f"=={PYTHON_VERSION}.*"},
        "tool.uv": {"constraint-dependencies": [pin for line in lines if (pin := line.partition("#")[0].strip())]},
    }
    return "\n".join(
        f"[{name}]\n" + "".join(f"{key} = {json.dumps(value, indent=4)}\n" for key, value in table.items())
        for name, table in tables.items()
    )


def _registry_entry(bundle: Path) -> str:
    entry = json.loads((ROOT / "server.json").read_text(encoding="utf-8"))
    entry["packages"][0]["fileSha256"] = hashlib.sha256(bundle.read_bytes()).hexdigest()
    return json.dumps(entry, indent=2) + "\n"


if __name__ == "__main__":
    print(build(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "dist"))
