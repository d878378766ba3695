"""What `install` and `uninstall` do beyond the clients' files: to the model, the store and its engine."""

import gc

import click

from mcp_memory.models.embedder import Embedder
from mcp_memory.settings import Settings


def fetch_model() -> None:
    click.echo("Fetching the embedding model, unless it is here already...")
    Embedder(Settings()).load()
    gc.collect()  # The hub leaves its progress bars open. Closed at exit, they would overwrite our last line.
