# shellcheck shell=bash
# Completion for bash. sandboxctl itself says what may come next.

_sandboxctl() {
  local line=${COMP_LINE:0:COMP_POINT} word
  local -a words
  # Not COMP_WORDS, which is also split at = and :.
  read -r -a words <<<"$line"
  [[ $line != *[[:blank:]] ]] || words+=("")
  COMPREPLY=()
  while IFS=$'\t' read -r word _; do
    COMPREPLY+=("$word")
  done < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
}

complete -o default -F _sandboxctl sandboxctl
