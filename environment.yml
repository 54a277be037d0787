# Everything that builds and tests conebeam. tools/dev creates and updates it.
name: conebeam
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain. The sysroot is the oldest glibc that our binaries run on.
  - bazel=7.7.1
  - gcc_linux-64=14.4
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - lld=22.1
  - cuda-nvcc-impl=12.9  # A driver for CUDA 12 cannot load what nvcc 13 compiles.
  - cuda-cudart-dev=12.9
  # Libraries of recon/io and the command line. The core uses none of them.
  - libitk-devel=5.4.7
  - blosc=1.21
  - eigen=5.0
  - expat=2.8
  - hdf5=1.14.6
  - isa-l=2.32
  - jansson=2.15
  - libboost-headers=1.91
  - libcurl=8.20  # HDF5 links it. Later ones bring ICU, which would double the release.
  - libjpeg-turbo=3.2
  - liblzf=3.6
  - libpng=1.6
  - libtiff=4.7
  - libutf8proc=2.11
  - lz4-c=1.10
  - zlib=1.3
  - zstd=1.5
  # Tests
  - clang-22=22.1
  - sysroot_linux-aarch64=2.28
  - gtest=1.17
  - gmock=1.17
  - mpich=5.0
  - python=3.12
  - numpy=2.5
  - h5py=3.16
  - hdf5plugin=6.0
  - pydicom=3.0
  - pytest=9.1
  - tifffile=2026.9
  - zarr=3.4
  # Linters
  - buildifier=8.5
  - clang-format=22.1
  - clang-tools=22.1
  - mypy=1.20
  - ruff=0.16
  - shellcheck=0.11
  # Packaging
  - cmake=4.3
  - make=4.4
  - patchelf=0.19
  - pip=26.2
  - pkg-config=0.29
  - setuptools=84
