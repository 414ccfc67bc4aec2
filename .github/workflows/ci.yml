name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
    inputs:
      command:
        description: What to run in place of .ci/run, with the same set-up
        type: string
        required: true

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}-${{ inputs.command }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ inputs.command && 240 || 90 }}
    container:
      # The virtual machine is made from Debian's packages, and the tests make namespaces, mounts,
      # loop devices and cgroups.
      image: debian:12
      options: --privileged --init --cgroupns=host --volume /dev:/dev --volume /tmp
    env:
      XDG_CACHE_HOME: /var/cache
    steps:
      - name: Install what the checkout and the cache need
        run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git zstd
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            /var/cache/sandboxd/*
            !/var/cache/sandboxd/mamba
          key: sandboxd-${{ hashFiles('tools/environments/*') }}-${{ github.sha }}
          restore-keys: sandboxd-${{ hashFiles('tools/environments/*') }}-
      - name: Test and lint
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          # Ubuntu keeps user namespaces from ordinary users, and the rootless modes need them.
          echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
          # Only the root cgroup can both hold the tests and give controllers to their daemons.
          echo '+cpu +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
          echo $$ >/sys/fs/cgroup/cgroup.procs
          ${{ inputs.command || '.ci/run' }}
