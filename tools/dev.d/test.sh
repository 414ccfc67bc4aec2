# shellcheck shell=bash
# `tools/dev test`, and the counting of test cases.

# Prints "PASSED FAILED SKIPPED" for the cases in the given JUnit XML files. A file that is missing
# or cut short counts as one failure.
count_test_cases() {
  awk '
    BEGIN {
      for (i = 1; i < ARGC; i++) {
        whole = 0
        while ((getline line <ARGV[i]) > 0) {
          if (line ~ /^ *<testcase /) {
            verdict = line ~ / (result="skipped"|status="notrun")/ ? "skipped" : "passed"
            count[verdict]++
          }
          if (line ~ /^ *<skipped[ \/>]/ && verdict == "passed") {
            count[verdict]--
            count[verdict = "skipped"]++
          }
          if (line ~ /^ *(<testcase .*)?<(failure|error)[ >]/ && verdict != "failed") {
            count[verdict]--
            count[verdict = "failed"]++
          }
          if (line ~ /<\/testsuites>/) whole = 1
        }
        close(ARGV[i])
        if (!whole) count["failed"]++
      }
      print count["passed"] + 0, count["failed"] + 0, count["skipped"] + 0
    }' "$@"
}

# Prints the closing line for PASSED FAILED SKIPPED. Fails if a case failed or none passed.
report_test_counts() {
  echo "$1 passed, $2 failed, $3 skipped"
  [[ $1 -gt 0 && $2 -eq 0 ]]
}

# Prints the XML files that the test target $2 wrote, from Bazel's build events in the file $1.
test_xml_files() {
  local uri
  grep -F "{\"id\":{\"testResult\":{\"label\":\"$2\"," "$1" |
    sed -n 's|.*"name":"test\.xml","uri":"file://\([^"]*\)".*|\1|p' |
    while read -r uri; do printf '%b\n' "${uri//%/\\x}"; done
}

# Prints "PASSED FAILED SKIPPED" for the build events in the file $1. A target that did not pass
# counts as at least one failure, so a crash, a timeout or a failed build is never lost.
count_bazel_tests() {
  local label passed failed skipped
  local -a files total=(0 0 0)
  while read -r label; do
    mapfile -t files < <(test_xml_files "$1" "$label")
    read -r passed failed skipped < <(count_test_cases "${files[@]}")
    if [[ $failed -eq 0 && $(grep -F "{\"id\":{\"testSummary\":{\"label\":\"$label\"," "$1") != *'"overallStatus":"PASSED"'* ]]; then
      failed=1
    fi
    total=($((total[0] + passed)) $((total[1] + failed)) $((total[2] + skipped)))
  done < <(sed -n 's|^{"id":{"targetConfigured":{"label":"\([^"]*\)".*"testSize".*|\1|p' "$1")
  echo "${total[@]}"
}

# Makes the empty folder $1 for the sanitizers' reports, and holds it until this script ends. Daemons
# that run as other users write there too.
claim_report_folder() {
  mkdir -p "$1"
  [[ -O $1 && ! -L $1 ]] || die "$1 belongs to another user; remove it"
  exec 8<"$1"
  flock --nonblock 8 || die "another run of this sanitizer is using $1"
  find "$1" -mindepth 1 -delete
  chmod 1777 "$1"
}

# Shows the start of the first reports in the folder $1, and prints how many there are.
count_reports() {
  local report
  local -a found
  mapfile -t found < <(find "$1" -type f | sort)
  for report in "${found[@]:0:5}"; do head --verbose --lines=60 "$report" >&2; done
  [[ ${#found[@]} -eq 0 ]] || say "the sanitizer reported on ${#found[@]} processes; see $1"
  echo "${#found[@]}"
}

dev_test() {
  local tools python events passed failed skipped status=0 reports=
  local -a config=()
  if [[ ${1:-} == --sanitize ]]; then
    [[ ${2:-} =~ ^(address|thread)$ ]] || die "usage: tools/dev test --sanitize address|thread [TARGETS]"
    config=("--config=$2")
    reports=/tmp/sandboxd-$2-reports # As in tools/sanitizers/reports.h.
    claim_report_folder "$reports"
    export SANDBOXD_TEST_TIME_FACTOR=${SANDBOXD_TEST_TIME_FACTOR:-4}
    shift 2
  fi
  tools=$(environment test) || exit
  python=$(environment python) || exit
  events=$(mktemp)
  [[ $# -gt 0 ]] || set -- //...
  # The tests mostly wait, so more of them run at once than there are cores. Compilers do not.
  local -r parallel=$(($(nproc) + 3))
  bazel test "${config[@]}" --keep_going "--build_event_json_file=$events" \
    "--jobs=$parallel" "--local_test_jobs=$parallel" \
    --test_env=CI --test_env=SANDBOXD_TEST_TIME_FACTOR "--test_env=SANDBOXD_TEST_TOOLS=$tools" \
    "--test_env=SANDBOXD_TEST_PYTHON=$python" "$@" >&2 8<&- || status=$?
  read -r passed failed skipped < <(count_bazel_tests "$events")
  rm "$events"
  [[ -z $reports ]] || failed=$((failed + $(count_reports "$reports")))
  # Bazel can also fail outside every test, for instance on a broken BUILD file.
  [[ $status -eq 0 || $failed -gt 0 ]] || failed=1
  report_test_counts "$passed" "$failed" "$skipped"
}
