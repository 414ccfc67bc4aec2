# shellcheck shell=bash
# Installs the conda-forge environments of tools/environments in the user's cache folder.

readonly MICROMAMBA_RELEASE=https://github.com/mamba-org/micromamba-releases/releases/download/2.3.2-0
readonly MICROMAMBA_SHA256=ffc3cb8d52d4d6b354bdbb979c407719c485392b74e462cbd50811aa88e58f85

download() {
  if command -v curl >/dev/null; then
    curl --fail --location --retry 3 --progress-bar --output "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --quiet --show-progress --output-document "$2" "$1"
  else
    die "found neither curl nor wget to download $1; install one of them, or micromamba"
  fi
}

# Downloads micromamba to $1, and keeps it only if it has the SHA-256 sum $2.
# SANDBOXD_MICROMAMBA_RELEASE names a mirror of the release.
download_micromamba() {
  local url=${SANDBOXD_MICROMAMBA_RELEASE:-$MICROMAMBA_RELEASE}/micromamba-linux-64
  local expected=$2 actual
  say "downloading $url"
  if ! download "$url" "$1.part"; then
    rm -f "$1.part"
    die "could not download $url; install micromamba, mamba or conda and try again"
  fi
  actual=$(sha256sum <"$1.part" | cut -c1-64)
  if [[ $actual != "$expected" ]]; then
    rm "$1.part"
    die "$url has the SHA-256 sum $actual, not $expected; try again"
  fi
  chmod +x "$1.part"
  mv "$1.part" "$1"
}

# Creates the environment that file $1 describes at prefix $2.
create_environment() {
  local installer
  if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
    installer=$CACHE/micromamba
    [[ -x $installer ]] || download_micromamba "$installer" "$MICROMAMBA_SHA256"
  fi
  local -a packages
  mapfile -t packages < <(sed -n '/^dependencies:/,$s/^ *- *//p' "$1" | tr -d '\r')
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$CACHE/mamba} "$installer" create --yes --prefix "$2" \
    --override-channels --channel conda-forge "${packages[@]}" </dev/null >&2
}

# Prints the prefix of environment $1, and installs it first if need be. The prefix holds a hash of
# the environment's file, so a changed pin gives a new prefix and invalidates what was built.
environment() {
  local file=$ROOT/tools/environments/$1.yml prefix
  prefix=$CACHE/$1-$(sha256sum <"$file" | cut -c1-12)
  if [[ ! -e $prefix/.complete ]]; then
    (
      flock 9
      [[ ! -e $prefix/.complete ]] || exit 0
      say "installing the $1 tools in $prefix (once)"
      rm -rf "$prefix"
      create_environment "$file" "$prefix" || die "could not install the $1 tools; see above"
      touch "$prefix/.complete"
    ) 9>"$CACHE/install.lock" || exit
  fi
  echo "$prefix"
}
