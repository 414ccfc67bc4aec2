#compdef sandboxctl
# Completion for zsh. sandboxctl itself says what may come next.

_sandboxctl() {
  local -a choices
  choices=(${(f)"$(${~${(Q)words[1]}} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  if (($#choices)); then
    choices=("${(@)${(@)choices//:/\\:}/$'\t'/:}")
    _describe sandboxctl choices
  else
    compset -P '--[^=]##='
    _files
  fi
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _sandboxctl "$@"
else
  compdef _sandboxctl sandboxctl
fi
