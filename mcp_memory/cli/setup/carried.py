"""The settings of the shell that runs `install`, which a client would not pass on to the server."""

import os
from pathlib import Path

import click
from pydantic import SecretStr

from mcp_memory.settings import ENV_PREFIX, Settings

# Extraction needs a key, which we never write down. The others mean nothing over stdio.
_NOT_CARRIED = {
    *("extraction", "context_detection"),
    *("host", "port", "allowed_hosts", "allowed_origins", "rate_limit"),
    *("public_url", "client_metadata_hosts", "log_format"),
}
_MOVE_DEFAULT_FOLDERS = ("XDG_DATA_HOME", "XDG_CACHE_HOME")


def carried_settings() -> dict[str, str]:
    settings = Settings()
    if settings.extraction:
        click.echo('Extraction is not copied. To use it, add MCP_MEMORY_EXTRACTION and its key to the entry\'s "env".')
    if settings.uri:
        click.echo("The bucket's credentials are not copied. Add your AWS_* variables to the entry's \"env\".")
    carried = {name: os.environ[name] for name in _MOVE_DEFAULT_FOLDERS if os.environ.get(name)}
    for field, value in settings:
        name = ENV_PREFIX + field.upper()
        if os.environ.get(name) and field not in _NOT_CARRIED and not isinstance(value, SecretStr):
            is_folder = isinstance(value, Path) or (field.endswith("_model") and Path(value).expanduser().is_dir())
            carried[name] = str(Path(value).expanduser().absolute()) if is_folder else os.environ[name]
    return carried
