"""The Spack recipe. docs/install.md shows how to use it."""

from pathlib import Path
from typing import List  # Spack runs on Python 3.6.

from spack.package import depends_on, requires, version
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Datastage(MakefilePackage):
    """Copies a dataset from shared storage to every node of a cluster, reading each byte once."""

    # The clone that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    version("main", branch="main")

    requires("platform=linux")

    depends_on("cxx", type="build")
    depends_on("isa-l")
    depends_on("libarchive@3.3.3: compression=bz2lib,lzma,zlib,zstd")
    depends_on("nlohmann-json@3:", type="build")
    depends_on("boost+program_options")
    depends_on("fmt@9:")
    depends_on("hwloc@2:")
    depends_on("mpi@3:")
    depends_on("openssl")
    depends_on("rdma-core")
    depends_on("xxhash@0.8:")

    # `make test` installs system packages, which a Spack build must not do.
    build_time_test_callbacks: List[str] = []

    @property
    def build_targets(self) -> List[str]:
        return [f"MPICXX={self.spec['mpi'].mpicxx}", "V=1"]

    @property
    def install_targets(self) -> List[str]:
        return [*self.build_targets, f"PREFIX={self.prefix}", "install"]
