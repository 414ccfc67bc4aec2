# The compiler, Bazel and every library that sandboxd links.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
  - openjdk=21
  - gxx_linux-64=14
  - sysroot_linux-64=2.34
  - mold=2.40
  - pkg-config=0.29
  - cli11=2.7
  - gmock=1.17
  - gtest=1.17
  - libabseil=20260107.1
  - libarchive=3.8
  - libboost-headers=1.91
  - libcurl=8.23
  - libgrpc=1.78.1
  - libprotobuf=6.33.5
  - libseccomp=2.6
  - libsqlite=3.54
  - nlohmann_json=3.12
  - openssl=3.6
  - libopentelemetry-cpp=1.27
  - prometheus-cpp=1.3
  - spdlog=1.17
  - tomlplusplus=3.3
  - yaml-cpp=0.8
  - zlib=1.3
