# shellcheck shell=bash
# The Go client: its bindings, tests and linters.

readonly GO_MODULE=$ROOT/clients/go
# shellcheck disable=SC2034 # generate.sh reads it.
readonly GENERATED_GO=(clients/go/sandboxdv1)

# Prints the folder of the programs that clients/go/tools/go.mod pins, and builds them if need be.
go_tools() {
  local folder
  folder=$CACHE/go/tools-$(sha256sum <"$GO_MODULE/tools/go.mod" | cut -c1-12)
  GOBIN=$folder flock "$CACHE/go.lock" go -C "$GO_MODULE/tools" install -buildvcs=false tool >&2 &&
    echo "$folder"
}

generate_go() {
  local plugins
  plugins=$(go_tools) || return
  PATH=$plugins:$PATH buf generate --template "$GO_MODULE/buf.gen.yaml" --output "$1"
}

# Runs the suite at the versions $1, and writes JUnit XML to $2. The rest goes to `go test`.
# go.mod names the least version of each dependency, so the pinned ones are the oldest.
test_go() (
  local versions=$1 report=$2 programs copy
  shift 2
  programs=$(go_tools) && cd "$GO_MODULE" || exit
  if [[ $versions == newest ]]; then
    copy=$(mktemp -d)
    trap 'rm -rf "$copy"' EXIT
    tar -C "$ROOT" -c clients/go docs/go.md base/unit_spellings.txt | tar -C "$copy" -x &&
      cd "$copy/clients/go" && go get -u ./... && go mod tidy || exit
  fi
  # This also downloads all that the test of a separate module needs.
  go mod tidy -diff || exit
  go test -v -count=1 -parallel=8 -timeout=10m . "$@" 2>&1 |
    "$programs/go-junit-report" -iocopy -out "$report"
  local status=${PIPESTATUS[0]}
  sed -i 's/^\t*//' "$report" # count_test_cases reads no tabs.
  exit "$status"
)

# shellcheck disable=SC2154 # dev_lint sets $fix.
lint_gofmt() {
  local changes
  if $fix; then gofmt -s -w "$@" || return; fi
  changes=$(gofmt -s -d "$@") && [[ -z $changes ]] && return
  echo "$changes"
  return 1
}

# Checks the module as a whole, whichever files are named.
lint_go_vet() { go -C "$GO_MODULE" vet ./...; }
