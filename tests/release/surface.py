"""Every name that a program may rely on, one a line, read from whichever mcp-memory is importable."""

import dataclasses
import inspect
from importlib import import_module

import click
import httpx2

import mcp_memory
from mcp_memory.cli import main
from tests.serving import http_process, over_http

_PUBLIC_MODULES = ("errors", "records", "settings", "views")
_ROUTES_OUTSIDE_OPENAPI = (("GET", "/"), ("GET", "/health"), ("POST", "/mcp"), ("POST", "/dashboard/export"))


async def names():
    served = await _served()
    settings = (f"setting {name}" for name in mcp_memory.Settings.model_fields)
    return sorted({*served, *settings, *_command(main, "mcp-memory"), *_python()})


async def _served():
    with http_process() as (_, url):
        async with over_http(url) as tools, httpx2.AsyncClient(base_url=url, trust_env=False) as http:
            found = [line for tool in (await tools.client.list_tools()).tools for line in _tool(tool)]
            found += [f"prompt {each.name}" for each in (await tools.client.list_prompts()).prompts]
            found += [f"resource {each.uri}" for each in (await tools.client.list_resources()).resources]
            found += _routes((await http.get("/openapi.json")).json())
            for method, path in _ROUTES_OUTSIDE_OPENAPI:
                if (await http.request(method, path)).status_code not in (404, 405):
                    found.append(f"route {method} {path}")
    return found


def _tool(tool):
    yield f"tool {tool.name}"
    for name, schema in tool.input_schema["properties"].items():
        yield f"tool {tool.name} {name}: {schema['type']}"
        yield from (f"tool {tool.name} {name}={option}" for option in schema.get("enum", ()))
        if name in tool.input_schema.get("required", ()):
            yield f"tool {tool.name} {name} is required"


def _routes(openapi):
    for path, methods in openapi["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            yield from (f"{route} {each['name']}" for each in operation.get("parameters", ()))
            if body := operation.get("requestBody"):
                model = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
                yield from (f"{route} body {name}" for name in openapi["components"]["schemas"][model]["properties"])


def _command(command, words):
    yield f"command {words}"
    for option in (each for each in command.params if isinstance(each, click.Option)):
        yield from (f"command {words} {flag}" for flag in (*option.opts, *option.secondary_opts))
    for parameter in command.params:
        yield from (f"command {words} {parameter.opts[0]}={each}" for each in getattr(parameter.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from _command(command.get_command(context, name), f"{words} {name}")


def _python():
    yield from (f"python mcp_memory.{name}" for name in mcp_memory.__all__ if getattr(mcp_memory, name))
    yield from _class(mcp_memory.AsyncMemory, "AsyncMemory")
    for module in (import_module(f"mcp_memory.{name}") for name in _PUBLIC_MODULES):
        source = inspect.getsource(module)
        for name, value in vars(module).items():
            is_its_own = any(
                f"\n{start}" in source for start in (f"def {name}(", f"class {name}", f"{name} =", f"{name}:")
            )
            if is_its_own and not name.startswith("_"):
                place = f"{module.__name__}.{name}"
                yield f"python {place}"
                if inspect.isfunction(value):
                    yield from _parameters(value, place)
                elif dataclasses.is_dataclass(value):
                    yield from _class(value, place)
                elif inspect.isclass(value) and issubclass(value, Exception):
                    yield from (f"python {place} is a {base.__name__}" for base in value.__mro__[1:])


def _class(kind, place):
    yield from _parameters(kind, place)
    for name, member in inspect.getmembers(kind):
        if not name.startswith("_"):
            yield f"python {place}.{name}"
            if inspect.isfunction(member):
                yield from _parameters(member, f"{place}.{name}")


def _parameters(function, place):
    for at, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"python {place}({parameter.name})"
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"python {place}({parameter.name}) is at {at}"
        if parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD:
            yield f"python {place}({parameter.name}) is required"
