# shellcheck shell=bash
# tools/dev bench: measures sandboxd beside its yardsticks. docs/performance.md has the method.

# shellcheck source=tools/dev.d/clients/suites.sh
source "$ROOT/tools/dev.d/clients/suites.sh"
# shellcheck source=tools/dev.d/engines/common.sh
source "$ROOT/tools/dev.d/engines/common.sh"
# shellcheck source=tools/dev.d/engines/docker.sh
source "$ROOT/tools/dev.d/engines/docker.sh"

# Prints the engine's folder, and keeps the engine until the end of stdin.
hold_docker() { echo "$SANDBOXD_TEST_DOCKER" && cat >/dev/null; }

dev_bench() {
  local programs python built=
  case $* in
    '--only providers') exec "$ROOT/tools/dev" test-providers --round-trips ;;
    --serve-docker) # For the benchmark itself.
      [[ $EUID -eq 0 ]] && with_docker hold_docker
      return
      ;;
  esac
  if [[ ${1:-} == --built ]]; then
    built=$(realpath -e -- "${2:-}") || die "--built needs a folder like bazel-bin"
    shift 2
  fi
  programs=$(environment test) || exit
  use_client_tools
  python=$(python_environment python pinned) || exit
  [[ -n $built ]] || build //daemon:sandboxd //integration_tests/bench
  built=${built:-$ROOT/bazel-bin}
  exec "$built/integration_tests/bench/bench" --daemon "$built/daemon/sandboxd" \
    --bwrap "$programs/bin/bwrap" --dev "$ROOT/tools/dev" \
    --python "$python/bin/python" --python-runs "$ROOT/integration_tests/bench/python_runs.py" "$@"
}
