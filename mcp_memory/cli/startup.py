"""Makes the libraries load sooner and hold less. Each step touches the whole process, so only the command takes it."""

import ctypes
import gc
import platform
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec

_M_ARENA_MAX = -8


def speed_up_imports() -> None:
    # At Python 3.11's threshold of 700, a third of start-up goes on collections that find nothing.
    gc.set_threshold(50_000)
    _defer("lance_namespace_urllib3_client")  # LanceDB needs its models, but not its REST client.


def speed_up_the_sdk() -> None:
    from pydantic import BaseModel

    # The SDK and LanceDB define hundreds of models. This builds each one's validator when it is first used.
    BaseModel.model_config["defer_build"] = True
    _defer("mcp")  # A server needs no client.
    _defer("mcp.server")  # Nor does ours need the high-level server.


def share_heaps() -> None:
    """glibc gives each of Lance's threads a heap of its own, and together they keep some 40 MB that nothing uses."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)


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
