# shellcheck shell=bash
# tools/dev lint [--fix] [FILES]: runs the formatters and linters. Warnings are errors.
#
# Each lint_* function takes the files of its kind, and reads $fix and $whole_tree from dev_lint.

# shellcheck source=tools/dev.d/clients/suites.sh
source "$ROOT/tools/dev.d/clients/suites.sh"

lint_clang_format() {
  if $fix; then clang-format -i "$@"; else clang-format --dry-run --Werror "$@"; fi
}

lint_clang_tidy() {
  local -a scope=(//...)
  if ! $whole_tree; then
    local file package
    scope=("--aspects_parameters=only=$(IFS=, && echo "$*")")
    for file; do
      package=$(dirname "$file")
      until [[ -e $package/BUILD.bazel ]]; do package=$(dirname "$package"); done
      scope+=("//${package#.}:all")
    done
  fi
  bazel build --keep_going --show_result=0 --output_groups=clang_tidy \
    --aspects=//tools/lint:clang_tidy.bzl%clang_tidy \
    "--define=CLANG_PROGRAMS=$(dirname "$(command -v clang-tidy)")" "${scope[@]}"
}

lint_buildifier() {
  # The build uses Bazel's native rules, since loading them would need a download.
  local warnings
  printf -v warnings -- '-native-%s,' py sh-{binary,library,test} \
    cc-{binary,common,info,library,test,toolchain,toolchain-suite}
  warnings=${warnings%,}
  if $fix; then buildifier -lint=fix "-warnings=$warnings" "$@" || return; fi
  buildifier -mode=check -lint=warn "-warnings=$warnings" "$@"
}

lint_buf_format() {
  local file status=0
  for file; do
    if $fix; then buf format --write "$file"; else buf format --diff --exit-code "$file"; fi || status=1
  done
  return "$status"
}

lint_buf_lint() { buf lint proto "${@/#/--path=}"; }

lint_buf_breaking() {
  local release status=0
  for release in integration_tests/releases/*/; do
    buf breaking proto --against "${release}proto" || status=1
  done
  return "$status"
}

lint_ruff() {
  local status=0
  if $fix; then ruff check --no-cache --fix "$@"; else ruff check --no-cache "$@"; fi || status=1
  if $fix; then ruff format --no-cache "$@"; else ruff format --no-cache --diff "$@"; fi || status=1
  return "$status"
}

lint_generated() { "$ROOT/tools/dev" generate --check; }

lint_biome() {
  if $fix; then biome check --error-on-warnings --write "$@"; else biome check --error-on-warnings "$@"; fi
}

lint_worker() {
  install_node_modules_in "$ROOT/deploy/cloudflare" &&
    deploy/cloudflare/node_modules/.bin/tsc --project deploy/cloudflare
}

lint_shellcheck() { shellcheck --external-sources "$@"; }

lint_actionlint() { actionlint "$@"; }

# With the defaults, and with every value that leads to other objects.
lint_helm() {
  local helm
  helm=$(environment helm)/bin/helm || return
  local -a lint=(env KUBECONFIG=/dev/null "$helm" lint --strict --quiet deploy/helm
    --namespace lint --set image.tag=lint)
  "${lint[@]}" && "${lint[@]}" --values integration_tests/engines/kubernetes/other_values.yaml
}

# Prints the linters for file $1.
linters_for() {
  case /$1 in
    /base/version.h) echo clang_format clang_tidy generated ;;
    *.cc | *.h) echo clang_format clang_tidy ;;
    *.c) echo clang_format ;;
    *.bazel | *.bzl | */WORKSPACE) echo buildifier ;;
    /proto/*.proto) echo buf_format buf_lint buf_breaking generated ;;
    *.proto) echo buf_format ;; # These describe others' types, under their names.
    /deploy/helm/*) echo helm ;;
    /.github/workflows/*) echo actionlint ;;
    *_pb2.py | *_pb2.pyi | *_pb2_grpc.py | *_pb2_grpc.pyi) ;;
    /integration_tests/providers/*/test_*.py | /integration_tests/providers/*/sdk_*.py | \
      */conftest.py | /integration_tests/providers/shared/daemon.py) echo ruff ;;
    /integration_tests/providers/*.py) echo ruff mypy ;;
    /daemon/code/kernels/*.py | /clients/python/src/*.py | /clients/python/examples/*.py | /tools/*.py | \
      /backends/plugin/example/*.py | /backends/jupyter/*.py)
      echo ruff mypy
      ;;
    /clients/typescript/*.ts | /clients/typescript/*js) echo eslint tsc ;;
    /deploy/cloudflare/*.ts) echo biome worker ;;
    *.go) echo gofmt go_vet ;;
    *.py) echo ruff ;;
    *.js) echo biome ;;
    *.sh) echo shellcheck ;;
    *) if head -n 1 "$1" | grep -aqE '^#!.*[/ ](ba)?sh$'; then echo shellcheck; fi ;;
  esac
}

dev_lint() {
  local fix=false whole_tree=false argument file linter tools passed=0 failed=0
  local -a files=() chosen
  for argument; do
    case $argument in
      --fix) fix=true ;;
      -*) die "lint has no flag '$argument'; usage: tools/dev lint [--fix] [FILES]" ;;
      *)
        [[ -f $argument ]] || die "'$argument' is not a file"
        file=$(realpath --relative-base="$ROOT" -- "$argument")
        [[ $file != /* ]] || die "'$argument' is outside the repository"
        files+=("$file")
        ;;
    esac
  done
  tools=$(environment lint) || exit
  use_client_tools
  PATH=$tools/bin:$PATH
  cd "$ROOT" || exit
  if [[ ${#files[@]} -eq 0 ]]; then
    whole_tree=true
    mapfile -d '' files < <(git ls-files -z --cached --others --exclude-standard)
  fi

  local -A files_of=()
  for file in "${files[@]}"; do
    [[ -f $file ]] || continue # Deleted, and still in the index.
    for linter in $(linters_for "$file"); do files_of[$linter]+=$file$'\n'; done
  done
  [[ ${#files_of[@]} -gt 0 ]] || die "found no file that a linter reads"

  for linter in clang_format buildifier buf_format buf_lint buf_breaking ruff mypy biome eslint tsc \
    worker gofmt go_vet shellcheck actionlint helm generated clang_tidy; do
    [[ -v files_of[$linter] ]] || continue
    mapfile -t chosen < <(printf %s "${files_of[$linter]}")
    if "lint_$linter" "${chosen[@]}"; then
      echo "ok      ${linter/_/-} (files: ${#chosen[@]})"
      passed=$((passed + 1))
    else
      echo "FAILED  ${linter/_/-}"
      failed=$((failed + 1))
    fi
  done
  echo "$passed passed, $failed failed"
  [[ $failed -eq 0 ]]
}
