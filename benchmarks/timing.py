"""Wall-clock timing, as the client sees it."""

from collections.abc import Awaitable, Sequence
from time import perf_counter

import numpy as np

from benchmarks.plan import Figures


async def milliseconds(call: Awaitable[object]) -> float:
    started = perf_counter()
    await call
    return (perf_counter() - started) * 1000


def percentiles(name: str, times_ms: Sequence[float]) -> Figures:
    return {f"{name}_p{rank}_ms": float(np.percentile(times_ms, rank)) for rank in (50, 95)}
