#compdef policyctl
# Completion of policyctl in zsh. policyctl itself says what may come next.

_policyctl() {
    local program=${(Q)words[1]/#\~\//$HOME/}
    local -a lines suggestions
    lines=(${(f)"$(printf '%s\0' "${(@Q)words[2,CURRENT-1]}" "$PREFIX" |
        $program completion zsh --suggest 2>/dev/null)"})
    if [[ $lines[1] == command ]]; then
        local dashes=${words[(ie)--]}
        shift $dashes words
        ((CURRENT -= dashes))
        _normal
        return
    fi
    [[ $PREFIX != --*=* ]] || compset -P 1 '*='
    if [[ $lines[1] == files ]]; then
        _files
    else
        suggestions=(${${lines[2,-1]//:/\\:}/$'\t'/:})
        _describe policyctl suggestions
    fi
}

# The file is either loaded from $fpath, as the function's body, or sourced.
if [[ $funcstack[1] == _policyctl ]]; then
    _policyctl "$@"
else
    compdef _policyctl policyctl
fi
