"""`mcp-memory completion`."""

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish", "powershell"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script for completion with Tab.

    \b
    bash         eval "$(mcp-memory completion bash)"
    zsh          eval "$(mcp-memory completion zsh)"
    fish         mcp-memory completion fish | source
    powershell   mcp-memory completion powershell | Out-String | Invoke-Expression
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "mcp-memory", "_MCP_MEMORY_COMPLETE", f"{shell}_source")
