"""Programs from Debian's packages, unpacked into the cache so that no service of theirs is started."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

CACHE = Path(__file__).parents[2] / ".cache/debian"


def program(name, package):
    unpacked = CACHE / package / "usr/bin" / name
    if found := shutil.which(name) or shutil.which(unpacked):
        return str(found)
    assert shutil.which("apt-get"), f"This test needs {name} on PATH, or apt-get to fetch it."
    CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder:
        download = ["apt-get", "download", package]
        if subprocess.run(download, cwd=folder).returncode and os.geteuid() == 0:
            subprocess.run(["apt-get", "update"])  # It fails if another test's is under way, which serves as well.
            subprocess.run(download, cwd=folder, check=True)
        [archive] = Path(folder).glob("*.deb")
        subprocess.run(["dpkg-deb", "--extract", archive, CACHE / package], check=True)
    return str(unpacked)
