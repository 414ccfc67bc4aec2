# shellcheck shell=bash
# The test suites of the clients, and what they share.

# shellcheck source=tools/dev.d/clients/python.sh
source "$ROOT/tools/dev.d/clients/python.sh"
# shellcheck source=tools/dev.d/clients/typescript.sh
source "$ROOT/tools/dev.d/clients/typescript.sh"
# shellcheck source=tools/dev.d/clients/go.sh
source "$ROOT/tools/dev.d/clients/go.sh"
# shellcheck source=tools/dev.d/clients/agents.sh
source "$ROOT/tools/dev.d/clients/agents.sh"

# Puts uv, Node and Go on PATH, with their downloads in the cache folder.
use_client_tools() {
  local tools
  tools=$(environment clients) || exit
  # shellcheck disable=SC2031 # What a suite adds in its subshell is meant to stay there.
  PATH=$tools/bin:$PATH
  export UV_CACHE_DIR=$CACHE/uv UV_PYTHON_DOWNLOADS=never npm_config_cache=$CACHE/npm
  export GOPATH=$CACHE/go GOCACHE=$CACHE/go/build GOFLAGS=-modcacherw GOTOOLCHAIN=local CGO_ENABLED=0
  unset GOROOT
}
