"""Makes archives, and unpacks them with datastage and with GNU tar."""

import io
import os
import random
import tarfile
import tempfile
from pathlib import Path

from faults import Run
from harness import MIB, run

FILES = {"large": 3 * MIB + 1, "dir/small": 100, "dir/empty": 0, "other": 300_000}


def member(kind, target=""):
    info = tarfile.TarInfo()
    info.type, info.linkname = kind, target
    return info


def pack(path, members, seed=1):
    """`members` are as for make_tree(), or come from member(). A list of pairs may repeat a name."""
    generator = random.Random(seed)
    options = dict(mode="w:gz", compresslevel=1) if path.suffix == ".gz" else dict(mode="w")
    with tarfile.open(path, **options) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            content = generator.randbytes(content) if isinstance(content, int) else content
            info = content if isinstance(content, tarfile.TarInfo) else tarfile.TarInfo()
            info.name, info.mtime = name, 1_700_000_000
            if content is None:
                info.type, info.mode = tarfile.DIRTYPE, 0o755
            info.size = len(content) if isinstance(content, bytes) else 0
            archive.addfile(info, io.BytesIO(content) if info.size else None)
    return path


def untarred(*archives):
    directory = Path(tempfile.mkdtemp(dir=archives[0].parent), "data")
    directory.mkdir()
    for archive in archives:
        run("tar", "-C", directory, "-xf", archive)
    return directory


def start_unpacking(cluster, *arguments, **settings):
    """Into `data`. Reads of the archives are counted."""
    archives = [argument for argument in arguments if isinstance(argument, Path)]
    rules = [*settings.pop("rules", ()), *(f"call=pread path={path} do=count" for path in archives[1:])]
    return Run(cluster, archives[0], operands=["--unpack", "-t", "data", *map(os.fspath, arguments)],
               rules=rules,
               **settings)


def unpack(cluster, *arguments, status=0, **settings):
    return start_unpacking(cluster, *arguments, **settings).finish(status)
