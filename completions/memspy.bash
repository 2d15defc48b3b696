# Completion for memspy. Commands and options come from its --help, so they are always its own.
# shellcheck shell=bash

_memspy_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@")
}

_memspy_pythons() {
    "$1" ps 2>/dev/null | sed -nE 's/^ *([0-9]+) .*/\1/p'
}

_memspy() {
    local program=$1 current=$2 previous=$3 command=${COMP_WORDS[1]} help line i
    COMPREPLY=()
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        help=$("$program" --help | sed -nE '/^Commands/,/^$/s/^  ([a-z]+) .*/\1/p')
        _memspy_offer -W "$help --help --version --licenses" -- "$current"
        return
    fi
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ $command == run && ${COMP_WORDS[i]} == -- ]]; then
            declare -F _command_offset >/dev/null && _command_offset $((i + 1))
            return
        fi
    done
    # Bash splits --mode=wall into three words.
    [[ $current == = ]] && current=
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}

    help=$("$program" "$command" --help 2>/dev/null | grep -E '^  (-., |    )--')
    while read -r line; do
        [[ $line =~ ^((-.),\ )?(--[a-z-]+)\ ([A-Z=]+)\ *(.*) ]] || continue
        [[ $previous == "${BASH_REMATCH[2]:-none}" || $previous == "${BASH_REMATCH[3]}" ]] || continue
        case ${BASH_REMATCH[4]} in
        PID | TARGET) _memspy_offer -W "$(_memspy_pythons "$program")" -- "$current" ;;
        FILE | PATH | BASE) compopt -o default ;;
        DIR) compopt -o dirnames ;;
        MODE) _memspy_offer -W "cpu wall gil" -- "$current" ;;
        HOW) _memspy_offer -W "total rate" -- "$current" ;;
        VIEW) _memspy_offer -W "held allocated peak time" -- "$current" ;;
        FORMAT) line=${BASH_REMATCH[5]//,/} && _memspy_offer -W "${line/ or / }" -- "$current" ;;
        esac
        return
    done <<<"$help"

    if [[ $current == -* ]]; then
        _memspy_offer -W "$(sed -E 's/^.{6}([a-z-]+).*/\1/' <<<"$help")" -- "$current"
        return
    fi
    case $command in
    run) _memspy_offer -c -- "$current" && _memspy_offer -f -X '!*.py' -- "$current" && compopt -o default ;;
    report) compopt -o default ;;
    ps) ;;
    heap) _memspy_offer -W "$(_memspy_pythons "$program")" -- "$current" && compopt -o default ;;
    *) _memspy_offer -W "$(_memspy_pythons "$program")" -- "$current" ;;
    esac
}

complete -F _memspy memspy
