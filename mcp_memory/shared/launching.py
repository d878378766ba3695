"""Starting a process that outlives its starter, and has none of its streams, working folder or process group."""

import os
import subprocess
import sys

from mcp_memory.shared.channel import NoEngineError
from mcp_memory.shared.identity import Identity, import_path


def launch_engine(identity: Identity, name: str, seconds: float) -> str:
    """Returns once it listens, has lost the seat to another or has failed, with the last line that it printed."""
    process = _detached(["mcp_memory.cli.engine", name], identity, stdin=subprocess.DEVNULL, output=subprocess.PIPE)
    try:
        printed, _ = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        return ""
    return printed.decode(errors="replace").strip().rpartition("\n")[2]


def launch_courier(identity: Identity, parcel: bytes) -> None:
    _detached(["mcp_memory.cli.courier"], identity, stdin=subprocess.PIPE, output=subprocess.DEVNULL, parcel=parcel)


def _detached(
    words: list[str], identity: Identity, stdin: int, output: int, parcel: bytes = b""
) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", *words]
    env = identity.environment | {"PYTHONPATH": import_path(identity.environment)}
    try:
        process = _start(command, env, stdin, output)
        if process.stdin:
            with process.stdin:
                process.stdin.write(parcel)
    except OSError as error:
        raise NoEngineError(f"Cannot start a process: {error.strerror or error}.") from error
    if sys.platform != "win32":
        process.wait()
    return process


if sys.platform == "win32":

    def _start(command: list[str], env: dict[str, str], stdin: int, output: int) -> "subprocess.Popen[bytes]":
        # A client ends its job's processes with itself. One that forbids leaving the job gets no engine.
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_BREAKAWAY_FROM_JOB
        return subprocess.Popen(
            command, env=env, cwd=os.sep, stdin=stdin, stdout=output, stderr=subprocess.STDOUT, creationflags=flags
        )

else:

    def _start(command: list[str], env: dict[str, str], stdin: int, output: int) -> "subprocess.Popen[bytes]":
        # The shell ends at once and leaves an orphan, which a client that kills its descendants does not find.
        orphaning = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh", *command]
        return subprocess.Popen(
            orphaning, env=env, cwd=os.sep, stdin=stdin, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )
