# shellcheck shell=bash
# Completion of policyctl in bash. policyctl itself says what may come next.

_policyctl() {
    local line=${COMP_LINE:0:COMP_POINT} words=() kind suggestion i piece blank dashes=0
    # Readline also splits at = and :, so pieces with no space between them are joined again.
    for ((i = 0; i <= COMP_CWORD; i++)); do
        blank=${line%%[![:space:]]*}
        line=${line:${#blank}}
        piece=${line:0:${#COMP_WORDS[i]}}
        line=${line:${#piece}}
        if ((i == 0)) || [[ $blank ]]; then words+=("$piece"); else words[-1]+=$piece; fi
        if ((dashes == 0)) && [[ $piece == -- ]]; then dashes=$i; fi
    done
    COMPREPLY=()
    {
        read -r kind
        while IFS=$'\t' read -r suggestion _; do COMPREPLY+=("$suggestion"); done
    } < <(printf '%s\0' "${words[@]:1}" | "${1/#\~\//$HOME/}" completion bash --suggest 2>/dev/null)
    if [[ $kind == command ]] && declare -F _command_offset >/dev/null; then
        _command_offset $((dashes + 1))
    elif [[ $kind == command ]] && ((COMP_CWORD == dashes + 1)); then
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
    elif [[ $kind == command || $kind == files ]]; then
        compopt -o default
    fi
}

complete -F _policyctl policyctl
