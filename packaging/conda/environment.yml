# Builds and tests datastage without root; see docs/install.md. For MPICH, put mpich in place of openmpi.
name: datastage
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - make
  - openmpi >=5
  - ucx
  - fmt
  - isa-l
  - libarchive
  - libboost-devel
  - libhwloc
  - nlohmann_json
  - openssl
  - rdma-core
  - xxhash
  # For `make test`.
  - doctest
  - pytest
