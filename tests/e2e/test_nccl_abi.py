"""Checks datastage's own declarations of CUDA and NCCL against the toolkit's headers, where they are."""

import os
import re
from pathlib import Path

import pytest
from harness import DATASTAGE, TESTS, run

INCLUDE = TESTS.parent / "include"
API = (INCLUDE / "datastage/transport/nccl/api.hpp").read_text()
ROOTS = [os.environ.get("CUDA_HOME", "/usr/local/cuda"), *Path("/usr/local").glob("cuda-*"), "/usr"]
TOOLKIT = next((root for root in ROOTS if Path(root, "include/cuda.h").exists()
                and any(Path(place, "include/nccl.h").exists() for place in (root, "/usr"))), None)
STUB = Path(TOOLKIT or "/none", "lib64/stubs/libcuda.so")

PRELUDE = """
#include <cuda.h>
#include <nccl.h>
#include <string_view>
#include <type_traits>
#include "datastage/transport/nccl/api.hpp"
using namespace datastage;

// Their type, as we write it.
template <typename T> struct Ours { using type = T; };
template <typename T> requires(std::is_enum_v<T> && sizeof(T) == sizeof(int))
struct Ours<T> { using type = int; };
template <typename T> struct Ours<T*> { using type = typename Ours<T>::type*; };
template <typename R, typename... P> struct Ours<R(P...)> {
  using type = typename Ours<R>::type(typename Ours<P>::type...);
};
template <> struct Ours<ncclUniqueId> { using type = NcclId; };
template <> struct Ours<ncclConfig_t> { using type = NcclConfig; };

// A name that the header turns into another, as cuMemAlloc into cuMemAlloc_v2, is an obsolete symbol.
#define TEXT(name) #name
#define SAME(name, ...) static_assert(std::is_same_v<Ours<decltype(name)>::type, __VA_ARGS__>, #name); \\
                        static_assert(std::string_view{TEXT(name)} == #name)
#define FIELD(ours, name) static_assert(offsetof(NcclConfig, ours) == offsetof(ncclConfig_t, name) && \\
                                        sizeof(NcclConfig::ours) == sizeof(ncclConfig_t::name))

static_assert(sizeof(NcclId) == sizeof(ncclUniqueId) && alignof(NcclId) == alignof(ncclUniqueId));
FIELD(size, size); FIELD(magic, magic); FIELD(version, version); FIELD(blocking, blocking);
FIELD(cga_cluster_size, cgaClusterSize); FIELD(min_ctas, minCTAs); FIELD(max_ctas, maxCTAs);
FIELD(net_name, netName);
constexpr ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
static_assert(NcclConfig{}.magic == theirs.magic && NcclConfig{}.version == NCCL_VERSION(2, 17, 0));
static_assert(NcclConfig{}.cga_cluster_size == theirs.cgaClusterSize);
static_assert(NcclConfig{}.min_ctas == theirs.minCTAs && NcclConfig{}.max_ctas == theirs.maxCTAs);
SAME(ncclGetErrorString, const char*(int));
SAME(ncclGetLastError, const char*(ncclComm*));
SAME(cudaRuntimeGetVersion, int(int*));
"""


def their_name(constant):
    if constant.startswith("nccl_"):
        return "nccl" + "".join(word.capitalize() for word in constant.split("_")[1:])
    return constant.upper()


@pytest.mark.skipif(TOOLKIT is None, reason="needs cuda.h and nccl.h; set CUDA_HOME")
def test_declarations_match_the_real_headers(tmp_path):
    calls = re.findall(r'Call<([^;]*)>\s+\w+\{\s*this,\s+"(\w+)"\}', API)
    constants = re.findall(r"^constexpr \w+ (\w+) =", API, re.M)
    assert len(calls) == API.count("this,") > 30 and len(constants) == API.count("constexpr")
    checks = [f"SAME({name}, int({parameters}));" for parameters, name in calls]
    checks += [f"static_assert(vendor::{name} == +{their_name(name)});" for name in constants]
    (tmp_path / "abi.cpp").write_text(PRELUDE + "\n".join(checks))
    run("c++", "-std=c++20", "-fsyntax-only", "-I", INCLUDE, "-I", Path(TOOLKIT, "include"),
        tmp_path / "abi.cpp")


@pytest.mark.skipif(not STUB.exists(), reason="needs the CUDA toolkit; set CUDA_HOME")
def test_the_real_libraries_have_every_symbol(tmp_path):
    """The toolkit's stub of the driver has all its symbols, and fails at the first call."""
    (tmp_path / "libcuda.so.1").symlink_to(STUB)
    env = {"LD_LIBRARY_PATH": f"{tmp_path}:{TOOLKIT}/lib64"}
    done = run(DATASTAGE, "--backend=nccl", "--network-only=1M", env=env, status=2)
    assert "cuInit failed" in done.stderr
