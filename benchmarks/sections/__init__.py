"""One module a section, each with `async def measure(plan) -> Table`."""
