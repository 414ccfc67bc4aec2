# shellcheck shell=bash
# tools/dev bench: measures sandboxd beside its yardsticks. docs/performance.md has the method.

dev_bench() {
  local programs
  programs=$(environment test) || exit
  build //daemon:sandboxd //integration_tests/bench
  exec "$ROOT/bazel-bin/integration_tests/bench/bench" \
    --daemon "$ROOT/bazel-bin/daemon/sandboxd" --bwrap "$programs/bin/bwrap" "$@"
}
