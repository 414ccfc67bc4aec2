# shellcheck shell=bash
# `tools/dev fuzz`: builds the targets of integration_tests/fuzz with libFuzzer, and runs them.

readonly FUZZ_FOLDER=$CACHE/fuzz

# Fuzzes the target $2 of the program $1 for $3 seconds. What it learns stays for the next run.
fuzz_target() {
  local -r log=$FUZZ_FOLDER/$2.log corpus=$FUZZ_FOLDER/corpus/$2
  local input
  mkdir -p "$corpus"
  if "$1" "--target=$2" "-max_total_time=$3" -max_len=16384 -timeout=60 \
    "-artifact_prefix=$FUZZ_FOLDER/findings/$2-" "$corpus" "$FUZZ_FOLDER/seeds/$2" >"$log" 2>&1; then
    echo "ok      $2: $(sed -n 's/^#\([0-9]*\).DONE *cov: \([0-9]*\).*/\1 inputs, \2 edges/p' "$log")"
    return
  fi
  grep -v '^#[0-9]\|^INFO' "$log" | head -n 40 | cut -c1-200
  echo "FAILED  $2: see $log"
  input=$(sed -n 's/.*Test unit written to //p' "$log")
  if [[ -f $input ]]; then
    echo "        To repeat it: $1 --target=$2 $input"
    echo "        That input, gzipped and in Base64: $(gzip <"$input" | base64 --wrap=0)"
  fi
  return 1
}

dev_fuzz() {
  local clang name seconds=60 passed=0 failed=0
  local -a names=()
  while [[ $# -gt 0 ]]; do
    if [[ $1 == --seconds && ${2:-} =~ ^[1-9][0-9]*$ ]]; then
      seconds=$2
      shift
    elif [[ $1 =~ ^[a-z0-9_]+$ ]]; then
      names+=("$1")
    else
      die "usage: tools/dev fuzz [NAMES] [--seconds N]"
    fi
    shift
  done
  clang=$(environment fuzz) || exit
  SANDBOXD_FUZZ_TOOLCHAIN=$clang build --config=fuzz //integration_tests/fuzz:fuzzer
  local fuzzer
  fuzzer=$(bazel info output_path 2>/dev/null)/k8-opt-fuzz/bin/integration_tests/fuzz/fuzzer
  export ASAN_SYMBOLIZER_PATH=$clang/bin/llvm-symbolizer-22 UBSAN_OPTIONS=print_stacktrace=1

  rm -rf "$FUZZ_FOLDER/seeds"
  mkdir -p "$FUZZ_FOLDER/findings"
  "$fuzzer" "--seeds=$FUZZ_FOLDER/seeds" || die "could not write the seeds"
  local -a all
  mapfile -t all < <(ls "$FUZZ_FOLDER/seeds")
  [[ ${#names[@]} -gt 0 ]] || names=("${all[@]}")
  for name in "${names[@]}"; do
    [[ -d $FUZZ_FOLDER/seeds/$name ]] || die "there is no fuzz target '$name'; there are ${all[*]}"
  done
  for name in "${names[@]}"; do
    if fuzz_target "$fuzzer" "$name" "$seconds"; then ((++passed)); else ((++failed)); fi
  done
  echo "$passed passed, $failed failed"
  [[ $failed -eq 0 ]]
}
