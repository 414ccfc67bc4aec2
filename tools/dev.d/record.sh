# shellcheck shell=bash
# tools/dev record [--replace] [--built FOLDER]: writes integration_tests/releases/VERSION, which
# holds what every later version must keep. It needs root.

# shellcheck source=tools/dev.d/clients/suites.sh
source "$ROOT/tools/dev.d/clients/suites.sh"

readonly SAMPLER=backends/guest/protocol/codec_test

# Copies the protos to the folder $1, without their comments.
record_protos() {
  local tools
  tools=$(environment lint) && mkdir "$1" || return
  (cd proto && find . -name '*.proto' -exec cp --parents -t "$1" {} +) &&
    find "$1" -name '*.proto' -exec sed -i '\|^ *//|d' {} + &&
    "$tools/bin/buf" format --write "$1"
}

dev_record() {
  local built="" replace=false version python release
  while [[ $# -gt 0 ]]; do
    if [[ $1 == --replace ]]; then
      replace=true
    elif [[ $1 == --built && -d ${2:-} ]]; then
      built=$(realpath "$2")
      shift
    else
      die "usage: tools/dev record [--replace] [--built FOLDER]"
    fi
    shift
  done
  [[ $EUID -eq 0 ]] || die "record needs root, since the state has files of many owners"
  cd "$ROOT" || exit
  if [[ -z $built ]]; then
    # shellcheck disable=SC2153 # tools/dev sets it.
    build "${PROGRAMS[@]}" "//${SAMPLER%/*}:${SAMPLER##*/}"
    built=$ROOT/bazel-bin
  fi
  version=$("$built/daemon/sandboxd" --version) || exit
  release=integration_tests/releases/${version#sandboxd }
  [[ ! -e $release ]] || $replace ||
    die "$release exists. Raise the version, or if that one was never released, add --replace"

  use_client_tools
  python=$(python_environment operations pinned)/bin/python || exit
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  record_protos "$scratch/proto" || die "the protos could not be recorded"
  SANDBOXD_TEST_RECORD=$scratch/guest_protocol.txt "$built/$SAMPLER" --gtest_brief=1 \
    --gtest_filter=ReleasedBytes.HaveASampleOfEveryCall || die "the guest protocol could not be recorded"
  PATH=$built/daemon:$built/clients/cli:$PATH PYTHONPATH=$ROOT/clients/python/tests/support \
    "$python" -B integration_tests/operations/record_release.py "$scratch" ||
    die "the names and the state could not be recorded"
  rm -rf "$release" && mkdir "$release" && cp -r "$scratch"/* "$release" && say "recorded $release"
}
