# shellcheck shell=bash
# The Python suites. Frameworks pin their dependencies against each other, so each suite has its own
# virtual environment: the client, its extra of the suite's name, and tools/environments/pypi/SUITE.in.

readonly PYTHON_SUITES=(strength agents inspect_ai deepagents python openai_agents crewai langchain pydantic_ai mcp plugin operations limits)
readonly PYPI=$ROOT/tools/environments/pypi

# Prints the requirements of suite $1, resolved for the Python $2 with the uv flags that follow.
resolve_python_suite() {
  local suite=$1 python=$2 project=$ROOT/clients/python/pyproject.toml
  shift 2
  if grep -q "^${suite//_/-} = \[" "$project"; then set -- --extra "${suite//_/-}" "$@"; fi
  uv pip compile --quiet --no-header --no-annotate --python "$python" "$@" "$project" "$PYPI/$suite.in"
}

# Prints the interpreter for suite $1 at the versions $2.
python_for() {
  local name=python
  if [[ $2 == oldest ]]; then
    name=python310
    [[ $1 != deepagents ]] || name=python311
  fi
  echo "$(environment "$name")/bin/python"
}

# Prints the virtual environment of suite $1 at the versions $2 (pinned, oldest or newest), and makes
# it first if need be. It imports the client from this checkout.
python_environment() {
  local python requirements prefix
  python=$(python_for "$1" "$2")
  case $2 in
    pinned) requirements=$(<"$PYPI/$1.txt") ;;
    oldest) requirements=$(resolve_python_suite "$1" "$python" --resolution lowest-direct) ;;
    newest) requirements=$(resolve_python_suite "$1" "$python" --refresh) ;;
  esac || return
  prefix=$CACHE/venv-$1-$(sha256sum <<<"$python $requirements" | cut -c1-12)
  (
    flock 9
    if [[ ! -e $prefix/.complete ]]; then
      say "installing the $1 suite's packages in $prefix (once)"
      rm -rf "$prefix"
      uv venv --quiet --python "$python" "$prefix" &&
        uv pip sync --quiet --python "$prefix" - <<<"$requirements" &&
        touch "$prefix/.complete" || exit
    fi
    uv pip install --quiet --python "$prefix" --no-deps --editable "$ROOT/clients/python"
  ) 9>"$prefix.lock" >&2 || return
  echo "$prefix"
}

# Puts promtool and prometheus on PATH. Unless the machine has them, Debian's are unpacked in the cache.
use_prometheus() {
  local folder
  ! { command -v promtool && command -v prometheus; } >/dev/null || return 0
  # shellcheck source=/dev/null
  folder=$(source "$ROOT/tools/dev.d/engines/common.sh" && debian_programs prometheus) || return
  PATH=$folder/usr/bin:$PATH
}

# Runs suite $1 at the versions $2, and writes JUnit XML to $3. The rest goes to pytest.
test_python() {
  local suite=$1 report=$3 prefix tests
  local -a launcher=()
  prefix=$(python_environment "$1" "$2") || return
  shift 3
  case $suite in
    python) tests=clients/python/tests/core ;;
    agents)
      tests=integration_tests/agents launcher=(with_agent_clis)
      export PYTHONPATH=$ROOT/$tests
      ;;
    mcp) tests=integration_tests/mcp ;;
    operations)
      tests=integration_tests/operations && use_prometheus || return
      export PYTHONPATH=$ROOT/$tests
      ;;
    strength | limits)
      tests=integration_tests/$suite
      export PYTHONPATH=$ROOT/$tests:$ROOT/integration_tests/operations
      ;;
    plugin) tests=integration_tests/plugin && PATH=$(environment test)/bin:$PATH ;;
    *) tests=clients/python/tests/frameworks/$suite ;;
  esac
  "${launcher[@]}" "$prefix/bin/python" -m pytest -c "$ROOT/clients/python/pyproject.toml" -p no:cacheprovider \
    --quiet "--junit-xml=$report" "$ROOT/$tests" "$@"
}

# Checks each source file in the environment of the framework that it imports.
lint_mypy() {
  local file suite prefix status=0
  local -A files_of=()
  local -a chosen flags
  for file; do
    suite=python
    if [[ $file =~ /(integrations|examples)/([a-z_]+)[./] && -e $PYPI/${BASH_REMATCH[2]}.txt ]]; then
      suite=${BASH_REMATCH[2]}
    elif [[ $file =~ integration_tests/providers/([a-z0-9]+) ]]; then
      suite=provider_${BASH_REMATCH[1]}
      [[ -e $PYPI/$suite.txt ]] || suite=providers
    fi
    files_of[$suite]+=$file$'\n'
  done
  for suite in "${!files_of[@]}"; do
    mapfile -t chosen < <(printf %s "${files_of[$suite]}")
    flags=()
    # The stand-ins use syntax that is newer than the linters' own Python.
    [[ $suite != provider* ]] || flags=(--explicit-package-bases --native-parser --python-version 3.13)
    prefix=$(python_environment "$suite" pinned) &&
      MYPYPATH=$ROOT/clients/python/src mypy --strict --no-error-summary "--cache-dir=$prefix/mypy" \
        --python-executable "$prefix/bin/python" "${flags[@]}" "${chosen[@]}" || status=1
  done
  return "$status"
}

# Pins the newest packages that the given suites allow, or all suites. SUITE.hold keeps pins back.
pin_python() {
  local suite requirements
  local -a flags
  [[ $# -gt 0 ]] || set -- "${PYTHON_SUITES[@]}"
  for suite; do
    [[ -e $PYPI/$suite.in ]] || die "there is no Python suite '$suite'; there are: ${PYTHON_SUITES[*]}"
    flags=(--refresh)
    [[ ! -e $PYPI/$suite.hold ]] || flags+=(--constraints "$PYPI/$suite.hold")
    requirements=$(resolve_python_suite "$suite" "$(python_for "$suite" pinned)" "${flags[@]}") || exit
    echo "$requirements" >"$PYPI/$suite.txt"
  done
}
