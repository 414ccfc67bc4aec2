# shellcheck shell=bash
# tools/dev package and tools/dev install. tools/package does the work.

# Runs the command $1 of tools/package with the arguments that follow.
run_packager() {
  local tools
  tools=$(environment package) || exit
  PATH=$tools/bin:$PATH PYTHONPATH=$ROOT UV_CACHE_DIR=$CACHE/uv UV_PYTHON_DOWNLOADS=never \
    "$tools/bin/python" -P -m tools.package "$@"
}
