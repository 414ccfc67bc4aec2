# The compiler for `tools/dev fuzz`, with libFuzzer and the sanitizers. It uses the C++ library and
# the other libraries of build.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22=22.1
  - compiler-rt22=22.1
  - llvm-tools-22=22.1
