"""Halves the time that the libraries take to import. Both steps touch the whole process, so only the command does."""

import gc
import sys
from importlib.util import find_spec, module_from_spec

_NAMESPACE_CLIENT = "lance_namespace_urllib3_client"


def speed_up_imports() -> None:
    # At Python 3.11's threshold of 700, a third of start-up goes on collections that find nothing.
    gc.set_threshold(50_000)
    _defer(_NAMESPACE_CLIENT)


def _defer(package: str) -> None:
    """Runs a package's `__init__` only if a name in it is used; its submodules import as usual.

    LanceDB needs only the models of its namespace client, whose `__init__` spends half a second on a REST client.
    """
    spec = None if package in sys.modules else find_spec(package)
    if spec is None or (loader := spec.loader) is None:
        return
    module = sys.modules[package] = module_from_spec(spec)

    def complete(name: str) -> object:
        if name.startswith("__"):  # Such as the probes of inspect and warnings.
            raise AttributeError(name)
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = complete
