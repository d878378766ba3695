"""The dashboard as one document, since a browser cannot send a key when it fetches a script or a style sheet."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from string import Template

# They are joined into one module, in this order, and so share their top-level names.
_SCRIPTS = (
    *("dom", "api", "parts", "dialogs", "memories", "bulk", "memory", "lineage", "adding", "conversations", "review"),
    *("preferences", "insights", "graph", "entities", "activity", "events", "settings", "following", "app"),
)


@cache
def assembled() -> tuple[str, str]:
    """The HTML, and the content security policy that allows its script and style and nothing else."""
    style = _read("style.css")
    script = "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash_of(script)}; style-src {_hash_of(style)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    )
    return Template(_read("page.html")).substitute(style=style, script=script), policy


def _read(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _hash_of(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
