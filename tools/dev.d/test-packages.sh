# shellcheck shell=bash
# tools/dev test-packages: installs each package in a minimal Debian, and runs the service under
# systemd in a virtual machine.

# shellcheck source=tools/dev.d/test.sh
source "$ROOT/tools/dev.d/test.sh"
# shellcheck source=tools/dev.d/clients/suites.sh
source "$ROOT/tools/dev.d/clients/suites.sh"
# shellcheck source=tools/dev.d/engines/common.sh
source "$ROOT/tools/dev.d/engines/common.sh"
# shellcheck source=integration_tests/vm/machine.sh
source "$ROOT/integration_tests/vm/machine.sh"
# shellcheck source=integration_tests/packages/downloads.sh
source "$ROOT/integration_tests/packages/downloads.sh"

readonly PACKAGE_TESTS=$ROOT/integration_tests/packages
readonly PACKAGES_USAGE='usage: tools/dev test-packages [debian] [systemd] [clone] [--built FOLDER] [-- PYTEST_FLAGS]'

# Each test_packages_PART writes JUnit XML to $1, and reads $built and $scratch from dev_test_packages.

# Runs pytest with only a loopback and none of the caller's variables.
packages_pytest() {
  local python debian wheels apparmor
  python=$(python_environment python pinned) && debian=$(debian_root) && wheels=$(python_wheels) &&
    apparmor=$(apparmor_4) || return
  in_own_namespaces env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin "XDG_CACHE_HOME=${CACHE%/*}" \
    "SOURCE_DATE_EPOCH=$SOURCE_DATE_EPOCH" \
    "SANDBOXD_TEST_PACKAGES=$scratch/packages" "SANDBOXD_TEST_BUILT=$built" \
    "SANDBOXD_TEST_DEBIAN=$debian" "SANDBOXD_TEST_WHEELS=$wheels" "SANDBOXD_TEST_APPARMOR=$apparmor" \
    "SANDBOXD_TEST_TIME_FACTOR=${SANDBOXD_TEST_TIME_FACTOR:-1}" \
    "$python/bin/python" -m pytest -c "$PACKAGE_TESTS/pytest.ini" --quiet "--junit-xml=$1" \
    "--basetemp=${1%.xml}.tmp" "$PACKAGE_TESTS" "${@:2}"
}

test_packages_debian() {
  "$ROOT/tools/dev" install "$scratch/packages/install" --built "$built" &&
    packages_pytest "$1" -m 'not clone' "${@:2}"
}

# As a user would, with what is committed. Bazel finds most of its work in the disk cache.
test_packages_clone() {
  local status=0
  git clone --quiet "file://$ROOT" "$scratch/clone" || return
  "$scratch/clone/tools/dev" install "$scratch/packages/clone" || status=$?
  "$scratch/clone/tools/dev" bazel clean --expunge
  rm -rf "$scratch/clone"
  [[ $status -eq 0 ]] && packages_pytest "$1" -m clone "${@:2}"
}

test_packages_systemd() {
  local payload=$scratch/vm image status=0
  image=$(debian_image) || return
  mkdir "$payload" && cp "$PACKAGE_TESTS"/{systemd/*,https_mock.py} "$scratch"/packages/*.deb "$payload" &&
    "$ROOT/tools/dev" package deb --revision 2 --built "$built" --compression 0 --output "$payload" || return
  vm_boot "$payload" $((1800 * ${SANDBOXD_TEST_TIME_FACTOR:-1})) "$image" || status=$?
  rm -rf "$PACKAGES_CACHE/results"
  cp -R "$payload/results" "$PACKAGES_CACHE/results" && cp "$payload/results/report.xml" "$1" &&
    return "$status"
}

# Runs the part $1, and leaves its counts in the scratch folder.
run_packages_part() {
  local base=$scratch/$1 log=$PACKAGES_CACHE/$1.log passed failed skipped status=0 began=$SECONDS
  "test_packages_$1" "$base.xml" "${@:2}" 2>&1 </dev/null | tee "$log" |
    sed --unbuffered "s/\r$//; s/^/$1: /" >&2 || status=$?
  [[ ! -e $base.xml ]] || sed -i 's/></>\n</g' "$base.xml"
  read -r passed failed skipped < <(count_test_cases "$base.xml")
  [[ $failed -gt 0 || ($status -eq 0 && $passed -gt 0) ]] || failed=1
  say "$1: $passed passed, $failed failed, $skipped skipped in $((SECONDS - began)) s"
  echo "$passed $failed $skipped" >"$base.counts"
}

dev_test_packages() {
  local built='' part passed failed skipped
  local -a parts=() total=(0 0 0)
  while [[ $# -gt 0 && $1 != -- ]]; do
    case $1 in
      debian | systemd | clone) parts+=("$1") ;;
      --built)
        built=$(realpath -e -- "${2:-}") || die "$PACKAGES_USAGE"
        shift
        ;;
      *) die "$PACKAGES_USAGE" ;;
    esac
    shift
  done
  [[ $# -eq 0 ]] || shift
  [[ ${#parts[@]} -gt 0 ]] || parts=(debian systemd)
  if [[ $EUID -ne 0 ]] || ! command -v qemu-system-x86_64 >/dev/null; then
    die "this needs root on Debian 12, and: apt-get install busybox-static e2fsprogs python3-pip qemu-system-x86"
  fi
  if [[ -z $built ]]; then
    "$ROOT/tools/dev" build --all
    built=$ROOT/bazel-bin
  fi
  use_client_tools
  export SOURCE_DATE_EPOCH=$EPOCHSECONDS
  # Not in /tmp, which may be a tmpfs or an overlay: workspaces and overlays will lie in it.
  mkdir -p "$PACKAGES_CACHE"
  scratch=$(mktemp -d "$PACKAGES_CACHE/run-XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  "$ROOT/tools/dev" package tarball deb wheel --built "$built" --compression 0 --output "$scratch/packages" >&2
  for part in "${parts[@]}"; do run_packages_part "$part" "$@" & done
  wait
  for part in "${parts[@]}"; do
    read -r passed failed skipped <"$scratch/$part.counts" || passed=0 failed=1 skipped=0
    total=($((total[0] + passed)) $((total[1] + failed)) $((total[2] + skipped)))
  done
  report_test_counts "${total[@]}"
}
