#!/bin/sh
# Arguments: sandboxd's folder, the run's folder, and optionally a tree. Stores the files beneath
# the working directory, and prints their tree. Given one, it also writes the diff from that. The
# store is a repository of its own, so the user's is neither changed nor needed.
set -eu
store=$1/git run=$2
mkdir -p "$run"
theirs() {
  git -c 'safe.directory=*' -c core.fsmonitor=false "$@"
}
top=$(pwd -P) prefix='' excludes=/dev/null
: >"$run/tracked"
if root=$(theirs rev-parse --show-toplevel 2>/dev/null) && ! theirs check-ignore -q .; then
  top=$root prefix=$(theirs rev-parse --show-prefix)
  theirs ls-files -z --full-name --cached --ignored --exclude-standard >"$run/tracked"
  cd "$top"
  excludes=$(theirs rev-parse --git-path info/exclude)
fi

unset GIT_DIR GIT_WORK_TREE
export GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null GIT_LITERAL_PATHSPECS=1
[ -d "$store" ] || git init -q --bare --template= "$store"
mkdir -p "$store/info"
# The exact bytes, whatever the repository's attributes say.
echo '* -text !eol !filter !ident !working-tree-encoding !diff' >"$store/info/attributes"
ours() {
  GIT_INDEX_FILE=$run/index git --git-dir="$store" --work-tree="$top" -c core.bare=false \
    -c core.fileMode=true -c core.compression=1 -c core.excludesFile="$excludes" "$@"
}

# A file of that tree is not gone just because git has been told to ignore it since.
[ $# -le 2 ] || ours read-tree --reset "$3"
# Git enters a repository within this one only if the index has a path in it.
empty=$(ours hash-object -w --stdin </dev/null) tab=$(printf '\t')
for _ in 1 2 3 4 5 6 7 8; do
  nested=$(ours ls-files --others --exclude-standard -- "${prefix:-.}" |
    sed -n "s|^\(.*/\)\(\"\{0,1\}\)\$|100644 $empty$tab\1.sandboxd-nothing\2|p")
  [ -n "$nested" ] || break
  printf '%s\n' "$nested" | ours update-index --add --replace --index-info
done
ours update-index -z --add --remove --replace --stdin <"$run/tracked"
ours add --all -- "${prefix:-.}"
tree=$(ours write-tree)
if [ $# -gt 2 ]; then
  ours diff-tree -p --binary --no-renames ${prefix:+"--relative=$prefix"} "$3" "$tree" >"$run/diff"
fi
echo "$tree"
