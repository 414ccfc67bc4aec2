#!/bin/sh
# Arguments: the agent's program, and folders to put before PATH. Prints, each ended by a NUL: the
# working directory, sandboxd's folder, the user's number, PATH, and a word for each thing found.
set -eu
here=$(pwd -P) uid=$(id -u) found=
state=
if [ -d "${HOME:-}" ] && [ -w "$HOME" ]; then
  home=$(cd "$HOME" && pwd -P)
  state=${home%/}/.sandboxd
  case $home/ in "${here%/}"/*) ;; *) found=home ;; esac
fi
: "${state:=/tmp/.sandboxd-$uid}"
mkdir -p "$state/agents"
# In case it lies beneath the working directory.
echo '*' >"$state/.gitignore"
has() {
  command -v -- "$1" >/dev/null
}
has git && found="$found git"
usual=$PATH PATH=${2:+$2:}$PATH
has rg && found="$found rg"
has "$1" && found="$found program"
printf '%s\0' "$here" "$state" "$uid" "$usual" "$found"
