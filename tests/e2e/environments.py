"""Small Python environments. The venvs are real; the conda ones are laid out as conda leaves them."""

import json
import os
import py_compile
import random
import shutil
from pathlib import Path

from harness import MIB, make_tree, run

PYTHON = Path("/usr/bin/python3").resolve()
PLACEHOLDER = "/build/" + "placehold_" * 24 + "placehol"
NOISE = random.Random(1).randbytes(3 * MIB)


def files_with_prefix(prefix, placeholder=PLACEHOLDER):
    """What conda writes when it installs one package into `prefix`."""
    def c_string(pattern):
        return pattern.format(prefix).encode().ljust(len(pattern.format(placeholder)) + 1, b"\0")

    return {"bin/tool": f"#!{prefix}/bin/python3 -E\nprint('tool')\n".encode(),
            "lib/pkgconfig/tool.pc": f"prefix={prefix}\nLibs: -L{prefix}/lib\n".encode(),
            "lib/settings.py": f"DATA = '{prefix}/share'\n".encode(),
            "lib/long.txt": f"{prefix}/share\n{'x' * 999}\n".encode() * 1500,
            "lib/libtool.so": c_string("{0}/etc") + NOISE + c_string("{0}/lib:{0}/lib64") + NOISE[:99],
            "share/small.bin": b"\0\1" + c_string("{0}/share") + b"end"}


def format_of(content):
    return "binary" if b"\0" in content else "text"


def make_conda(root, prefix=None, installer="conda", placeholder=PLACEHOLDER):
    """An environment at `root` that was installed into `prefix`."""
    listed = files_with_prefix(prefix or root, placeholder)
    record = {"path_type": "hardlink", "sha256": "1"}
    paths = [{**record, "_path": path, "sha256_in_prefix": "2"} for path in listed]
    if installer == "conda":
        for path in paths:
            path.update(prefix_placeholder=placeholder, file_mode=format_of(listed[path["_path"]]))
    paths.append({**record, "_path": "lib/libplain.so", "sha256_in_prefix": "1"})
    make_tree(root, {**listed, "lib/libplain.so": 2 * MIB,
                     "conda-meta/tool-1.0-0.json": json.dumps({"paths_data": {"paths": paths}}).encode()})
    os.link(root / "lib/libtool.so", root / "lib/libtool.so.1")
    return root


def make_packed(root, placeholder=PLACEHOLDER):
    """A conda-pack archive after tar, and before conda-unpack."""
    make_conda(root, placeholder, placeholder=placeholder)
    records = ",\n".join(repr((path, placeholder, format_of(content)))
                         for path, content in files_with_prefix(placeholder, placeholder).items())
    script = f"#!/usr/bin/env python\n_prefix_records = [\n{records}\n]\n"
    return make_tree(root, {"bin/conda-unpack": script.encode()})


def assert_installed_in(root):
    """Its files are those that conda would have written there."""
    for path, content in files_with_prefix(root).items():
        if path != "bin/tool" or len(content.splitlines()[0]) <= 127:
            assert (root / path).read_bytes() == content, path
    assert (root / "lib/libtool.so").samefile(root / "lib/libtool.so.1")


def make_base(root):
    """A Python of its own, which borrows the system's library."""
    make_tree(root, {"bin": None, "lib": None})
    shutil.copy(PYTHON, root / "bin/python3")
    (root / "lib" / PYTHON.name).symlink_to(f"/usr/lib/{PYTHON.name}")
    return root


def make_venv(root, python=PYTHON):
    """With the script `where`, which prints its prefix and that of its base."""
    run(python, "-m", "venv", "--without-pip", root)
    code = "import sys\nprint(sys.prefix)\nprint(sys.base_prefix)\n"
    (root / "bin/where").write_text(f"#!{root}/bin/python\n{code}")
    (root / "bin/where").chmod(0o755)
    return root


def site_packages(venv):
    return venv / "lib" / PYTHON.name / "site-packages"


def compile_module(path, mode="TIMESTAMP"):
    py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode[mode], doraise=True)
