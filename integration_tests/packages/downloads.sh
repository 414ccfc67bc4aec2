# shellcheck shell=bash
# What the packages' tests download. Each function prints a path in the cache folder, and makes it
# first if need be.

readonly PACKAGES_CACHE=$CACHE/packages
# Besides apt: what the .deb depends on, and what the tests use it with. There is no compiler.
readonly DEBIAN_INCLUDES=ca-certificates,uidmap,kmod,systemd,python3,bash-completion,fish,zsh

bootstrap_debian() {
  local programs
  say "making a minimal Debian 12 (once)"
  programs=$(debian_programs mmdebstrap) || return
  "$programs/usr/bin/mmdebstrap" --quiet --mode=root --variant=apt --format=directory \
    "--include=$DEBIAN_INCLUDES" "--hook-dir=$programs/usr/share/mmdebstrap/hooks/merged-usr" \
    --dpkgopt=force-unsafe-io bookworm "$1" 'deb http://deb.debian.org/debian bookworm main' </dev/null &&
    rm -rf "$1"/etc/{hostname,resolv.conf} "$1"/usr/share/{info,locale,man}/* &&
    echo '127.0.0.1 localhost api.test' >"$1/etc/hosts" &&
    vm_add_init "$1"
}

debian_root() {
  local debian
  debian=$PACKAGES_CACHE/debian-$({ echo "$DEBIAN_INCLUDES" && declare -f bootstrap_debian vm_add_init; } | short_hash)
  cached "$debian" bootstrap_debian && echo "$debian"
}

make_debian_image() { vm_make_image "$1" 4G "$2"; }

# The same root, as a disk for the virtual machine.
debian_image() {
  local debian
  debian=$(debian_root) && cached "$debian.img" make_debian_image "$debian" && echo "$debian.img"
}

download_wheels() {
  /usr/bin/python3 -m pip download --quiet --only-binary :all: --python-version 3.11 --dest "$1" "${@:2}"
}

# A folder with pip and the Python client's dependencies, for Debian's Python.
python_wheels() {
  local folder
  local -a pins
  mapfile -t pins < <(echo pip==25.2 && grep -E '^(grpcio|protobuf|typing-extensions)==' "$PYPI/python.txt")
  folder=$PACKAGES_CACHE/wheels-$(short_hash <<<"${pins[*]}")
  cached "$folder" download_wheels "${pins[@]}" && echo "$folder"
}

# Debian 12's parser is too old for the profile, so this is Debian 13's, with the C library it needs.
download_apparmor() (
  local package
  say "downloading AppArmor 4 (once)"
  mkdir -p "$1/apt/lists/partial" && cd "$1/apt" || exit
  echo 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages]' \
    'http://deb.debian.org/debian trixie main' >sources.list
  local -ra apt=(apt-get -qq -o APT::Sandbox::User=root -o "Dir::Cache=$PWD"
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-)
  "${apt[@]}" update && "${apt[@]}" download apparmor/trixie libc6/trixie || exit
  for package in *.deb; do dpkg-deb --extract "$package" .. || exit; done
  rm -r "$1/apt"
)

apparmor_4() { cached "$PACKAGES_CACHE/apparmor-4" download_apparmor && echo "$PACKAGES_CACHE/apparmor-4"; }
