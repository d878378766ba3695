"""The default data folder on Windows.

An app from the Microsoft Store, such as one build of Claude Desktop, has its children's new files under AppData
redirected to a place of its own. So a new store goes in the home folder, which all clients see alike.
"""

import os
from collections.abc import Mapping


def default_on_windows(env: Mapping[str, str]) -> str:
    """A store that exists stays in use, wherever it was made."""
    from glob import escape, glob

    home = env.get("USERPROFILE") or os.path.expanduser("~")
    local = env.get("LOCALAPPDATA") or os.path.join(home, "AppData", "Local")
    in_home = os.path.join(home, ".mcp-memory")
    redirected = sorted(glob(os.path.join(escape(local), "Packages", "Claude_*", "LocalCache", "Local", "mcp-memory")))
    places = (in_home, os.path.join(local, "mcp-memory"), *redirected)
    return next((each for each in places if os.path.isfile(os.path.join(each, "project.json"))), in_home)
