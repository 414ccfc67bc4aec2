# Completion for fish. sandboxctl itself says what may come next.

function __sandboxctl_choices
    set -l words (commandline --tokenize --cut-at-cursor --current-process)
    set -l current (commandline --cut-at-cursor --current-token)
    set -l program (string replace --regex '^~/' "$HOME/" -- $words[1])
    command --query $program; or return
    set -l choices (command $program __complete $words[2..] "$current" 2>/dev/null)
    if set --query choices[1]
        printf '%s\n' $choices
    else
        __fish_complete_path (string replace --regex '^--[^=]+=' '' -- "$current")
    end
end

complete --command sandboxctl --no-files --arguments '(__sandboxctl_choices)'
