# shellcheck shell=bash
# tools/dev bench: measures sandboxd beside its yardsticks. docs/performance.md has the method.

# shellcheck source=tools/dev.d/clients/suites.sh
source "$ROOT/tools/dev.d/clients/suites.sh"
# shellcheck source=tools/dev.d/engines/common.sh
source "$ROOT/tools/dev.d/engines/common.sh"
# shellcheck source=tools/dev.d/engines/docker.sh
source "$ROOT/tools/dev.d/engines/docker.sh"

dev_bench() {
  local programs python launch=exec
  [[ $* != '--only providers' ]] || exec "$ROOT/tools/dev" test-providers --round-trips
  [[ $* != *docker-* ]] || launch=with_docker
  programs=$(environment test) || exit
  use_client_tools
  python=$(python_environment python pinned) || exit
  build //daemon:sandboxd //integration_tests/bench
  "$launch" "$ROOT/bazel-bin/integration_tests/bench/bench" \
    --daemon "$ROOT/bazel-bin/daemon/sandboxd" --bwrap "$programs/bin/bwrap" \
    --python "$python/bin/python" --python-runs "$ROOT/integration_tests/bench/python_runs.py" "$@"
}
