#!/usr/bin/env bash
# Tests how environment.sh gets micromamba on a machine that has no installer.
set -euo pipefail

# shellcheck source=tools/dev.d/environment.sh
source tools/dev.d/environment.sh
say() { echo "$*" >&2; }
die() {
  say "$@"
  exit 125
}

ROOT=$TEST_TMPDIR/project
CACHE=$TEST_TMPDIR/cache
readonly RELEASE=$TEST_TMPDIR/release LOG=$TEST_TMPDIR/log
export SANDBOXD_MICROMAMBA_RELEASE=file://${RELEASE// /%20}
mkdir -p "$ROOT/tools/environments" "$CACHE" "$RELEASE" "$TEST_TMPDIR/bin"
printf 'dependencies:\r\n  - tool=1.2\r\n' >"$ROOT/tools/environments/demo.yml"

for program in cat chmod curl cut flock grep mkdir mv rm sed sha256sum touch tr; do
  ln -s "$(command -v "$program" || die "this test needs $program")" "$TEST_TMPDIR/bin"
done
PATH=$TEST_TMPDIR/bin

expect_refusal() {
  if (environment demo) 2>"$LOG"; then die "installed, where it should have said: $1"; fi
  grep -q "$1" "$LOG" || die "did not say '$1', but: $(cat "$LOG")"
  if compgen -G "$CACHE/micromamba*" || compgen -G "$CACHE/demo-*"; then
    die "left these behind after: $1"
  fi
}

expect_refusal "could not download"

cat >"$RELEASE/micromamba-linux-64" <<'END'
#!/bin/sh
mkdir "$4" && echo "$*" >"$4/arguments"
END
sum=$(sha256sum <"$RELEASE/micromamba-linux-64" | cut -c1-64)
expect_refusal "has the SHA-256 sum $sum, not $MICROMAMBA_SHA256"

download_micromamba "$CACHE/micromamba" "$sum"
rm -r "$RELEASE"
prefix=$(environment demo)
grep -q -- '--channel conda-forge tool=1.2$' "$prefix/arguments" ||
  die "the download with the right sum was not used to install"
