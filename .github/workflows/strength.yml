# The runs that are too long for every push: the fuzzers, the sanitizers, crashes and the soak.
name: Strength

on:
  schedule:
    - cron: "43 2 * * 6"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  strength:
    strategy:
      fail-fast: false
      matrix:
        step:
          - fuzz --seconds 180
          - test --sanitize address
          - test --sanitize thread
          - soak crashes
          - soak lifecycles
    uses: ./.github/workflows/ci.yml
    with:
      command: .ci/run only ${{ matrix.step }}
