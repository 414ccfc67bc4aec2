# shellcheck shell=bash
# tools/dev soak: the long runs of integration_tests/strength. docs/testing.md says what they check.

# shellcheck source=tools/dev.d/clients/suites.sh
source "$ROOT/tools/dev.d/clients/suites.sh"

dev_soak() {
  local run=${1:-} tests=$ROOT/integration_tests python
  [[ $run == crashes || $run == lifecycles ]] ||
    die "usage: tools/dev soak crashes [--kills N] [--seed N] | lifecycles [--count N] [--samples N]"
  shift
  [[ $EUID -eq 0 ]] || die "soak needs root"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  [[ -n ${SANDBOXD_TEST_PREFIX:-} ]] || install_programs "$scratch"
  use_client_tools
  python=$(python_environment strength pinned) || exit
  PATH=${SANDBOXD_TEST_PREFIX:-$scratch}/bin:$PATH \
    PYTHONPATH=$tests/operations:$ROOT/clients/python/tests/support \
    "$python/bin/python" "$tests/strength/$run.py" "$@"
}
