# shellcheck shell=bash
# The version is set in base/version.h. `tools/dev generate version` copies it to these manifests,
# which installers read without running anything.

# shellcheck disable=SC2034 # generate.sh reads it.
readonly GENERATED_VERSION=(
  clients/python/pyproject.toml clients/typescript/package.json clients/typescript/package-lock.json
)

generate_version() {
  local version
  version=$(sed -nE 's/.*kVersion = "([0-9]+\.[0-9]+\.[0-9]+)";.*/\1/p' base/version.h)
  if [[ -z $version ]]; then
    say "base/version.h must set kVersion to MAJOR.MINOR.PATCH"
    return 1
  fi
  cp --parents "${GENERATED_VERSION[@]}" "$1" &&
    uv version --quiet --frozen --project "$1/clients/python" "$version" &&
    (cd "$1/clients/typescript" &&
      npm version --silent --no-git-tag-version --allow-same-version --ignore-scripts "$version" >/dev/null)
}
