# shellcheck shell=bash
# Completes fdotap from its own --help, so it always fits the installed release.

# Usage: _fdotap_offer PREFIX WORDS
_fdotap_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$2" -- "$1")
}

_fdotap() {
    local program=${1/#\~/$HOME} current=$2 previous=$3 command="" index help
    for ((index = 1; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} == -- ]]; then # The rest is another program's command line.
            if declare -F _command_offset >/dev/null; then
                _command_offset $((index + 1))
            elif ((index + 1 == COMP_CWORD)); then
                mapfile -t COMPREPLY < <(compgen -c -- "$current")
            fi
            return
        fi
        [[ -n $command || ${COMP_WORDS[index]} == -* ]] || command=${COMP_WORDS[index]}
    done

    if [[ -z $command || $command == help ]]; then
        help=$("$program" --help | sed -n '/^Example/q; s/^  \([a-z][^ ]*\).*/\1/p')
        _fdotap_offer "$current" "$help --help --version"
        return
    fi
    help=$(ARGP_HELP_FMT=rmargin=5000,opt-doc-col=100 "$program" "$command" --help 2>/dev/null)
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    if [[ $help =~ \ "$previous"=([^ ]+\|[^ ]+) ]]; then
        _fdotap_offer "$current" "${BASH_REMATCH[1]//|/ }"
    elif [[ $help =~ \ "$previous"=MODE\ +([^$'\n']*) ]]; then
        local modes=${BASH_REMATCH[1]/(default)/}
        modes=${modes/ or/}
        _fdotap_offer "$current" "${modes//,/}"
    elif [[ $current == -* ]]; then
        _fdotap_offer "$current" "$(sed -n 's/^ \+\(-\([^ ]\| [^ ]\)*\).*/\1/p' <<<"$help" |
            grep -o -- '--[a-z][a-z0-9_-]*')"
    fi
}

complete -o default -F _fdotap fdotap
