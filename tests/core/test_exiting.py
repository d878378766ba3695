"""A program that ends while the model or the store is still loading."""

import subprocess
import sys

LEAVES_DURING_THE_WORK = """
import threading, time
import anyio
from mcp_memory.core.threads import run_abandonable

began, left = threading.Event(), threading.Event()

def work():
    began.set()
    left.wait(30)
    time.sleep(0.5)
    print("finished", flush=True)

async def main():
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run_abandonable, work)
        await anyio.to_thread.run_sync(began.wait)
        tasks.cancel_scope.cancel()

anyio.run(main)
print("left", flush=True)
left.set()
"""


def test_abandoned_work_does_not_hold_up_its_caller_and_ends_before_the_program():
    program = subprocess.run([sys.executable, "-c", LEAVES_DURING_THE_WORK], capture_output=True, text=True, timeout=60)
    assert (program.returncode, program.stdout.split(), program.stderr) == (0, ["left", "finished"], "")
