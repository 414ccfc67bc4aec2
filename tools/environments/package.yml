# What makes the packages, and the tree that `tools/dev install` installs.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - patchelf=0.19
  - python=3.13
  - uv=0.12
