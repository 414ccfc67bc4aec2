# shellcheck shell=bash
# tools/dev generate [--check] [LANGUAGES]: makes the clients' generated code from the protos,
# and copies the version to their manifests.
#
# generate_LANGUAGE DIR writes all of that language's generated files beneath the empty folder DIR,
# at their paths in the repository. GENERATED_LANGUAGE lists the folders and files that hold them,
# and nothing else.

# shellcheck source=tools/dev.d/clients/suites.sh
source "$ROOT/tools/dev.d/clients/suites.sh"
# shellcheck source=tools/dev.d/clients/python_bindings.sh
source "$ROOT/tools/dev.d/clients/python_bindings.sh"
# shellcheck source=tools/dev.d/version.sh
source "$ROOT/tools/dev.d/version.sh"

# Replaces the generated code of language $1, or with $check fails if that would change it.
renew_generated() {
  local -n paths=GENERATED_${1^^}
  local fresh path status=0
  fresh=$(mktemp -d)
  if "generate_$1" "$fresh"; then
    for path in "${paths[@]}"; do
      diff --recursive --brief --exclude=__pycache__ "$ROOT/$path" "$fresh/$path" >/dev/null 2>&1 && continue
      if $check; then
        say "$path is stale; run tools/dev generate"
        status=1
      else
        rm -rf "${ROOT:?}/$path" && mkdir -p "$(dirname "$ROOT/$path")" &&
          mv "$fresh/$path" "$ROOT/$path" || status=1
      fi
    done
  else
    status=1
  fi
  rm -rf "$fresh"
  return "$status"
}

dev_generate() {
  local check=false language tools status=0
  if [[ ${1:-} == --check ]]; then
    check=true
    shift
  fi
  [[ $# -gt 0 ]] || set -- version python typescript go
  use_client_tools
  tools=$(environment lint) || exit
  PATH=$tools/bin:$PATH
  cd "$ROOT" || exit
  for language; do
    [[ $language =~ ^(version|python|typescript|go)$ ]] ||
      die "usage: tools/dev generate [--check] [version] [python] [typescript] [go]"
    renew_generated "$language" || status=1
  done
  return "$status"
}
