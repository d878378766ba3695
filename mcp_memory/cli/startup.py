"""Makes the libraries load sooner and hold less. Each step touches the whole process, so only the command takes it."""

import ctypes
import gc
import logging
import os
import platform
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def speed_up_imports() -> None:
    # At Python 3.11's threshold of 700, a third of start-up goes on collections that find nothing.
    gc.set_threshold(50_000)
    # numpy's pool spins from its import on, and our matrices are too small to need it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _defer("lance_namespace_urllib3_client")  # LanceDB needs its models, but not its REST client.


def prepare_a_server() -> None:
    keep_heaps_small()
    speed_up_imports()
    speed_up_the_server()
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")


def speed_up_the_server() -> None:
    from pydantic import BaseModel
    from typing_extensions import override

    # The SDK and LanceDB define hundreds of models. This builds each one's validator when it is first used.
    BaseModel.model_config["defer_build"] = True
    _defer("mcp")  # A server needs no client.
    _defer("mcp.server")  # Nor does ours need the high-level server.
    if sys.version_info < (3, 12):
        # LanceDB's stand-in for `typing.override` reads the bytecode of every method that it marks.
        vars(import_module("overrides"))["override"] = override


def keep_heaps_small() -> None:
    """Left alone, glibc gives each of Lance's threads a heap, and keeps some 50 MB that nothing uses."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_ARENA_MAX, 2), (_M_MMAP_THRESHOLD, 2**20), (_M_TRIM_THRESHOLD, 2**22)):
            ctypes.CDLL(None).mallopt(option, value)


def _defer(package: str) -> None:
    """Runs a package's `__init__` only if a name in it is used; its submodules import as usual."""
    spec = None if package in sys.modules else find_spec(package)
    if spec is None or (loader := spec.loader) is None:
        return
    module = sys.modules[package] = module_from_spec(spec)
    if "." in package:
        parent, _, child = package.rpartition(".")
        setattr(sys.modules[parent], child, module)

    def complete(name: str) -> object:
        if name.startswith("__"):  # Such as the probes of inspect and warnings.
            raise AttributeError(name)
        if find_spec(submodule := f"{package}.{name}"):
            return import_module(submodule)
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = complete
