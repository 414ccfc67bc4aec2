# shellcheck shell=bash
# `tools/dev test-engines`: the `linux` backend's tests on cgroup v2, in a virtual machine, and the
# contract suite, the engine's own cases and the packages' on each real engine of engines/.
#
# The functions read $scratch, $built and $only from dev_test_engines.

# shellcheck source=tools/dev.d/test.sh
source "$ROOT/tools/dev.d/test.sh"
# shellcheck source=tools/dev.d/clients/suites.sh
source "$ROOT/tools/dev.d/clients/suites.sh"
# shellcheck source=tools/dev.d/engines/common.sh
source "$ROOT/tools/dev.d/engines/common.sh"
# shellcheck source=integration_tests/vm/machine.sh
source "$ROOT/integration_tests/vm/machine.sh"

readonly ENGINES_USAGE='usage: tools/dev test-engines [ENGINES] [--filter GTEST_FILTER | --matrix]
       tools/dev test-engines ENGINES [--built FOLDER] [--only contract|own|packages] [--filter GTEST_FILTER]
       tools/dev test-engines vm --all | --shell SCRIPT'
readonly ENGINES_RESULTS=$ENGINES_CACHE/results
readonly CONTRACT_LABEL=//integration_tests/contract:contract_test
readonly CONTRACT_SHARDS=5
# An engine that loses one of these would otherwise only skip cases.
readonly REQUIRED_OF_ENGINES='REAL_PROCESSES SURVIVES_RESTART CPU_LIMIT MEMORY_LIMIT NETWORK_ISOLATION EGRESS PORTS DISK_USAGE'
readonly CASES_PER_SHARD=16
readonly OTHER_BACKENDS='*/fake:*/host:HostBackend.*:HostLifetime.*'

# Builds the targets that follow $1, and puts them in the payload $1 with their files and libraries.
stage_programs() {
  local payload=$1 label path libraries tools
  shift
  bazel build --show_result=0 "$@" >&2 || return
  tools=$(environment test) || return
  mkdir -p "$payload"/{bin,lib,work}
  cp "$tools/bin/grpcurl" "$payload/bin" || return
  for label; do
    path=${label#//}
    cp -RLf "$ROOT/bazel-bin/${path/://}.runfiles/sandboxd/." "$payload/work" || return
  done
  libraries=$(environment build)/lib
  echo "$libraries" >"$payload/library_path"
  find "$payload/work" -type f -executable -exec ldd {} + 2>/dev/null |
    sed -n 's|^\t\([^ ]*\) => .*|\1|p' | sort -u | while read -r path; do
    [[ ! -e $libraries/$path ]] || cp -L "$libraries/$path" "$payload/lib"
  done
  [[ -n $(ls "$payload/lib") ]]
}

# Prints the full name of each case of the staged program $2 that the filter $3 selects.
list_cases() {
  (cd "$1/work" && TEST_SRCDIR=$PWD "$2" --gtest_list_tests "--gtest_filter=$3") |
    awk '/^[^ ]/ { suite = $1 } /^  / { print suite $1 }'
}

# Writes what run_shards reads to the payload $1, for the filter $2 and the targets that follow.
plan_shards() {
  local payload=$1 filter=$2 label program count shards index
  shift 2
  echo "$filter" >"$payload/filter"
  for label; do
    program=${label#//}
    program=${program/://}
    count=$(list_cases "$payload" "$program" "$filter" | tee -a "$payload/cases" | wc -l) || return
    shards=$(((count + CASES_PER_SHARD - 1) / CASES_PER_SHARD))
    for ((index = 0; index < shards; index++)); do
      echo "${program//\//.}.$index $program $shards $index"
    done
  done >"$payload/shards"
  cp "$VM_SOURCE/run_shards" "$payload/job"
}

# Fails if one of the patterns of the filter $2 selects none of the cases in the file $1, so that a
# case that is renamed cannot drop out unseen.
check_patterns() {
  local pattern name
  local -a patterns
  IFS=: read -r -a patterns <<<"${2%%-*}"
  for pattern in "${patterns[@]}"; do
    # shellcheck disable=SC2053 # It is a pattern.
    while read -r name; do [[ $name != $pattern ]] || continue 2; done <"$1"
    say "no test case matches '$pattern'"
    return 1
  done
}

# Runs the cases that the filter $2 selects, for at most $3 seconds, with $1 as the payload.
run_cases_in_vm() {
  local labels
  local -a targets
  vm_check_host || return
  labels=$(bazel query --noshow_progress \
    'kind(cc_test, //integration_tests/contract/... + //integration_tests/scenarios/...)') || return
  mapfile -t targets <<<"//integration_tests/vm:cgroup_v2_test"$'\n'"$labels"
  stage_programs "$1" "${targets[@]}" &&
    plan_shards "$1" "$2" "${targets[@]}" &&
    check_patterns "$1/cases" "$2" &&
    say "running $(wc -l <"$1/cases") cases in the virtual machine" &&
    vm_run "$1" "$3" >&2
}

# Prints "PASSED FAILED SKIPPED" for the shards of engine $1 in the folder $2, whose run ended with
# the status $3, and keeps their logs.
count_shards() {
  local name passed failed skipped
  local -a reports=()
  rm -rf "${ENGINES_RESULTS:?}/$1"
  if [[ -d $2/results ]]; then
    while read -r name _; do
      [[ $name == wait ]] || reports+=("$2/results/$name.xml")
    done <"$2/shards"
    mkdir -p "$ENGINES_RESULTS" && cp -R "$2/results" "$ENGINES_RESULTS/$1"
    say "the logs are in $ENGINES_RESULTS/$1"
  fi
  read -r passed failed skipped < <(count_test_cases "${reports[@]}")
  [[ $3 -eq 0 || $failed -gt 0 ]] || failed=1
  echo "$passed $failed $skipped"
}

# Runs the cases that the filter $2 selects, or else those of cases.txt, with $1 as the payload.
test_vm() {
  local patterns
  if [[ -n $2 ]]; then
    run_cases_in_vm "$1" "$2" 14400
  else
    patterns=$(tr -d '\r' <"$VM_SOURCE/cases.txt" | sed -E '/^(#|$)/d' | paste -sd:)
    run_cases_in_vm "$1" "$patterns-$OTHER_BACKENDS:*/linux_no_cgroup" 1800
  fi
}

# Prints the path of the program that has the label $1.
program_of() { echo "${built:-bazel-bin}/$(tr : / <<<"${1#//}")"; }

# Whether the part $1 of an engine's tests is to run.
wants_part() { [[ ${only:-$1} == "$1" ]]; }

# Prints the shards of the contract suite, which run side by side, then those of the given targets.
# These run one by one, since they may stop the engine, unless its script sets OWN_TEST_SHARDS.
plan_engine_shards() {
  local index label shards=${OWN_TEST_SHARDS:-1}
  for ((index = 0; index < CONTRACT_SHARDS; index++)); do
    ! wants_part contract || echo "contract.$index $(program_of "$CONTRACT_LABEL") $CONTRACT_SHARDS $index"
  done
  for label; do
    echo wait
    for ((index = 0; index < shards; index++)); do
      echo "${label#*:}.$index $(program_of "$label") $shards $index"
    done
  done
}

# Writes the tree, the image and the chart to the folder $1.
make_test_packages() {
  "$ROOT/tools/dev" package tree image chart --compression 1 --output "$1" ${built:+--built "$built"}
}

# Runs the shards in the folder $1, and then with the Python $2, if any, the tests of the packages.
run_engine_tests() {
  local status=0 report=$1/results/packages
  cd "$ROOT" || return
  timeout --foreground 1800 "$VM_SOURCE/run_shards" "$1" "$CONTRACT_SHARDS" || status=$?
  [[ -n $2 ]] || return "$status"
  echo packages >>"$1/shards"
  SANDBOXD_TEST_PACKAGES=$scratch/packages "$2" -m pytest -c integration_tests/engines/pytest.ini \
    "--junit-xml=$report.xml" "integration_tests/engines/$SANDBOXD_TEST_BACKEND" </dev/null 2>&1 |
    tee "$report.log" || status=$?
  sed -i 's/></>\n</g' "$report.xml" && return "$status"
}

# Runs the cases that the filter $3 selects, or else all, on the engine $1, with $2 as their folder.
test_engine() {
  local python='' package=integration_tests/engines/$1
  local -a targets=()
  # shellcheck source=/dev/null
  source "$ROOT/tools/dev.d/engines/$1.sh" || return
  if wants_part own && [[ -e $ROOT/$package/BUILD.bazel ]]; then
    mapfile -t targets < <(sed -n "s|^    name = \"\(.*_test\)\",$|//$package:\1|p" "$ROOT/$package/BUILD.bazel")
  fi
  [[ -n $built ]] || bazel build --show_result=0 "$CONTRACT_LABEL" "${targets[@]}" || return
  if wants_part packages && [[ -z $3 ]] && compgen -G "$ROOT/$package/test_*.py" >/dev/null; then
    cached "$scratch/packages" make_test_packages &&
      python=$(use_client_tools && python_environment engines pinned)/bin/python || return
  fi
  mkdir -p "$2/results"
  echo "${3:-*}" >"$2/filter"
  plan_engine_shards "${targets[@]}" >"$2/shards"
  export SANDBOXD_TEST_IMAGE=$TEST_IMAGE SANDBOXD_TEST_REQUIRED=$REQUIRED_OF_ENGINES
  export SANDBOXD_TEST_TIME_FACTOR=${SANDBOXD_TEST_TIME_FACTOR:-2}
  [[ -z $built ]] || export SANDBOXD_TEST_DAEMON=$built/daemon/sandboxd
  "with_$1" run_engine_tests "$2" "$python"
}

# Runs the contract suite on the backends that need no engine, with $1 as its folder.
test_local() {
  bazel build --show_result=0 "$CONTRACT_LABEL" || return
  mkdir -p "$1/results"
  echo '*/linux_root:*/host:*/fake' >"$1/filter"
  plan_engine_shards >"$1/shards"
  env --chdir "$ROOT" "$VM_SOURCE/run_shards" "$1" "$CONTRACT_SHARDS"
}

# Tests the given engines and the local backends, and writes the outcome to docs/backends.md.
write_matrix() {
  local engine status=0
  local -a folders=()
  test_each_engine "" "$@" local || status=$?
  for engine in "$@" local; do [[ $engine == vm ]] || folders+=("$ENGINES_RESULTS/$engine"); done
  /usr/bin/python3 "$ROOT/integration_tests/engines/matrix.py" "$ROOT/docs/backends.md" "${folders[@]}" &&
    return "$status"
}

known_engines() {
  echo vm
  basename --suffix .sh "$ROOT"/tools/dev.d/engines/*.sh | grep -vx common || true
}

# Tests the engines that follow the filter $1, each even if another has failed.
test_each_engine() {
  local engine status started passed failed skipped
  local -a total=(0 0 0)
  for engine in "${@:2}"; do
    say "testing $engine"
    status=0 started=$SECONDS
    case $engine in
      vm) test_vm "$scratch/vm" "$1" ;;
      local) test_local "$scratch/local" ;;
      *) (test_engine "$engine" "$scratch/$engine" "$1") ;;
    esac >&2 || status=$?
    read -r passed failed skipped < <(count_shards "$engine" "$scratch/$engine" "$status")
    [[ -n $1 || $((passed + failed)) -gt 0 ]] || failed=1
    echo "$engine: $passed passed, $failed failed, $skipped skipped in $((SECONDS - started)) s"
    total=($((total[0] + passed)) $((total[1] + failed)) $((total[2] + skipped)))
  done
  report_test_counts "${total[@]}"
}

dev_test_engines() {
  local built='' only=''
  local -a engines=() known
  mapfile -t known < <(known_engines)
  while [[ $# -gt 0 && $1 != -* ]]; do
    [[ " ${known[*]} " == *" $1 "* ]] || die "there is no engine '$1'; the engines are: ${known[*]}"
    engines+=("$1")
    shift
  done
  while [[ ${1:-} =~ ^--(built|only)$ ]]; do
    [[ " ${engines[*]:-vm} " != *" vm "* ]] || die "$1 needs the names of engines other than vm"
    case $1:${2:-} in
      --built:?*) built=$(realpath -e -- "$2") || die "$ENGINES_USAGE" ;;
      --only:contract | --only:own | --only:packages) only=$2 ;;
      *) die "$ENGINES_USAGE" ;;
    esac
    shift 2
  done
  [[ -z $built$only || ${1:-} != --matrix ]] || die "$ENGINES_USAGE"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  case $#:${1:-}:${engines[*]:-vm} in
    0:*) test_each_engine "" "${engines[@]:-${known[@]}}" ;;
    2:--filter:*) test_each_engine "$2" "${engines[@]:-${known[@]}}" ;;
    1:--matrix:*) write_matrix "${engines[@]:-${known[@]}}" ;;
    1:--all:vm) test_each_engine "*-$OTHER_BACKENDS" vm ;;
    2:--shell:vm)
      # shellcheck disable=SC2153 # tools/dev sets it.
      vm_check_host && stage_programs "$scratch/vm" "${PROGRAMS[@]}" &&
        echo "$2" >"$scratch/vm/job" && vm_run "$scratch/vm" 3600
      ;;
    *) die "$ENGINES_USAGE" ;;
  esac
}
