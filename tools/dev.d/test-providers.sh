# shellcheck shell=bash
# tools/dev test-providers: tests each hosted provider's backend against its stand-in.

# shellcheck source=tools/dev.d/test.sh
source "$ROOT/tools/dev.d/test.sh"
# shellcheck source=tools/dev.d/clients/suites.sh
source "$ROOT/tools/dev.d/clients/suites.sh"
# shellcheck source=tools/dev.d/engines/common.sh
source "$ROOT/tools/dev.d/engines/common.sh"

readonly PROVIDERS=$ROOT/integration_tests/providers
readonly PROVIDERS_USAGE='usage: tools/dev test-providers [NAMES] [--built FOLDER] [--all | --filter GTEST_FILTER] [-- PYTEST_FLAGS]
       tools/dev test-providers NAME [--built FOLDER] --shell SCRIPT
       tools/dev test-providers [NAMES] [--built FOLDER] --round-trips'

known_providers() {
  local file
  echo shared
  for file in "$PROVIDERS"/*/provider.py; do basename "${file%/*}"; done | grep -vx shared || true
}

# Installs the packages of provider $1, and prints its Python environment. NAME_VARIANT has those of NAME.
provider_environment() {
  local name=${1%%_*} folder
  local suite=provider_$name
  [[ -e $PYPI/$suite.txt ]] || suite=providers
  for folder in "$PROVIDERS/$name" "$ROOT/deploy/$name"; do
    [[ ! -e $folder/package.json ]] || install_node_modules_in "$folder" || return
  done
  python_environment "$suite" pinned
}

# Runs Python for provider $1 with the arguments that follow: with none of the caller's variables, an
# empty home and only a loopback. Reads $built, $filter and $scratch from dev_test_providers.
provider_python() {
  local prefix own=$scratch/$1 daemon=${SANDBOXD_TEST_DAEMON:-$built/daemon/sandboxd}
  prefix=$(provider_environment "$1") || return
  mkdir -p "$own"/{bin,home,tmp,out}
  daemon=$(realpath -m "$daemon")
  ln -s "$daemon" "$built/clients/cli/sandboxctl" "$(command -v node)" "$own/bin"
  in_own_namespaces env -i --chdir "$ROOT" "HOME=$own/home" "TMPDIR=$own/tmp" "CI=${CI:-}" \
    "PATH=$own/bin:$prefix/bin:/usr/sbin:/usr/bin:/sbin:/bin" SANDBOXD_TEST_OWN_NETWORK=1 \
    "SANDBOXD_TEST_PROVIDER=$1" "SANDBOXD_TEST_DAEMON=$daemon" "SANDBOXD_TEST_FILTER=$filter" \
    "SANDBOXD_TEST_CONTRACT=$built/integration_tests/contract/contract_test" \
    "SANDBOXD_TEST_CODE=$built/integration_tests/code/code_test" \
    "SANDBOXD_TEST_RESULTS=$own/out" "SANDBOXD_TEST_DELAY_MS=${SANDBOXD_TEST_DELAY_MS:-}" \
    "SANDBOXD_TEST_TIME_FACTOR=${SANDBOXD_TEST_TIME_FACTOR:-2}" "$prefix/bin/python" "${@:2}"
}

# Tests provider $1, and prints "PASSED FAILED SKIPPED". The rest goes to pytest.
test_provider() {
  local out=$scratch/$1/out kept=$CACHE/providers/$1 passed failed skipped status=0 report
  local -a tests=("$PROVIDERS/$1") reports=("$out/pytest.xml")
  [[ $1 == shared ]] || tests+=("$PROVIDERS/suite")
  provider_python "$1" -m pytest -c "$PROVIDERS/pytest.ini" --quiet "--junit-xml=$out/pytest.xml" \
    "${tests[@]}" "${@:2}" >&2 </dev/null || status=$?
  [[ ! -e $out/pytest.xml ]] || sed -i 's/></>\n</g' "$out/pytest.xml"
  for report in "$out"/results/*.log; do [[ ! -e $report ]] || reports+=("${report%.log}.xml"); done
  read -r passed failed skipped < <(count_test_cases "${reports[@]}")
  [[ $failed -gt 0 || ($status -eq 0 && $passed -gt 0) ]] || failed=1
  rm -rf "$kept" && mkdir -p "${kept%/*}" && cp -R "$out" "$kept"
  echo "$passed $failed $skipped"
}

# Tests provider $1, and leaves its counts in a file.
test_and_count() {
  local began=$SECONDS counts passed failed skipped
  counts=$(test_provider "$@") || counts='0 1 0'
  echo "$counts" >"$scratch/$1.counts"
  read -r passed failed skipped <<<"$counts"
  echo "$1: $passed passed, $failed failed, $skipped skipped in $((SECONDS - began)) s"
}

# The same, with all of its output at once, so that it does not mix with another's.
test_provider_aside() {
  test_and_count "$@" >"$scratch/$1.log" 2>&1
  flock "$scratch" cat "$scratch/$1.log"
}

# Tests the providers in $names side by side. The arguments go to pytest.
test_providers() {
  local name passed failed skipped
  local -a total=(0 0 0)
  for name in "${names[@]}"; do
    # The tests also wait, so more run at once than there are cores.
    while [[ $(jobs -rp | wc -l) -gt $(nproc) ]]; do wait -n || true; done
    echo 0 1 0 >"$scratch/$name.counts"
    if [[ ${#names[@]} -eq 1 ]]; then
      test_and_count "$name" "$@"
    else
      test_provider_aside "$name" "$@" &
    fi
  done
  wait
  for name in "${names[@]}"; do
    read -r passed failed skipped <"$scratch/$name.counts"
    total=($((total[0] + passed)) $((total[1] + failed)) $((total[2] + skipped)))
  done
  report_test_counts "${total[@]}"
}

dev_test_providers() {
  local built='' filter='' script='' round_trips=false status=0 name
  local -a known names=()
  mapfile -t known < <(known_providers)
  while [[ $# -gt 0 && $1 != -- ]]; do
    case $1:${2:+given} in
      --built:given) built=$(realpath -e -- "$2") || die "$PROVIDERS_USAGE" ;;
      --filter:given) filter=$2 ;;
      --shell:given) script=$2 ;;
      --all:* | --round-trips:*)
        if [[ $1 == --all ]]; then filter='*'; else round_trips=true; fi
        shift
        continue
        ;;
      *)
        [[ " ${known[*]} " == *" $1 "* ]] || die "$PROVIDERS_USAGE"$'\n'"the names are: ${known[*]}"
        [[ " ${names[*]} " == *" $1 "* ]] || names+=("$1")
        shift
        continue
        ;;
    esac
    shift 2
  done
  [[ $# -eq 0 ]] || shift
  [[ -z $script || ${#names[@]} -eq 1 ]] || die "$PROVIDERS_USAGE"
  [[ $EUID -eq 0 && -x /sbin/ip ]] || die "the stand-ins need root, and: apt-get install iproute2"
  if [[ -z $built ]]; then
    # shellcheck disable=SC2153 # tools/dev sets it.
    build "${PROGRAMS[@]}" //integration_tests/contract:contract_test //integration_tests/code:code_test
    built=$ROOT/bazel-bin
  fi
  use_client_tools
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  if [[ -n $script ]]; then
    provider_python "${names[0]}" -m integration_tests.providers.shared.serve "${names[0]}" "$script"
    return
  fi
  if $round_trips; then
    for name in "${names[@]:-${known[@]:1}}"; do
      provider_python "$name" -m integration_tests.providers.shared.round_trips "$name" || status=$?
    done
    return "$status"
  fi
  [[ ${#names[@]} -gt 0 ]] || names=("${known[@]}")
  test_providers "$@"
}
