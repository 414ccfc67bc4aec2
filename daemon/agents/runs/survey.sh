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
  path=$(command -v -- "$1") && [ -f "$path" ]
}
has git && found="$found git"
(PATH=${2:+$2:}$PATH && has rg) && found="$found rg"
(PATH=${2:+$2:}$PATH && command -v -- "$1" >/dev/null) && found="$found program"
printf '%s\0' "$here" "$state" "$uid" "$PATH" "$found"
