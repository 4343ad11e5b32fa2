# Completion of policyctl in fish. policyctl itself says what may come next.

function __policyctl_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex -- '^~/' "$HOME/" $words[1])
    set -l lines (printf '%s\0' $words[2..] "$current" | $program completion fish --suggest 2>/dev/null)
    set -l flag (string match --regex -- '^--[^=]*=' "$current")
    set -l suggestions $lines[2..]
    switch "$lines[1]"
        case command
            set -e words[1..(contains --index -- -- $words)]
            complete --do-complete="$(string join ' ' -- (string escape -- $words) "$current")"
            return
        case files
            # A command that has no completions gets fish's own for files.
            set suggestions (complete --do-complete="__policyctl_files $(string replace -- "$flag" '' "$current")")
    end
    string join \n -- "$flag"$suggestions
end

complete --command policyctl --no-files --arguments '(__policyctl_complete)'
