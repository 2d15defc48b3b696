# Commands and options come from memspy's --help, so they are always its own.

function __memspy_pythons
    memspy ps 2>/dev/null | sed -nE 's/^ *([0-9]+) +/\1\t/p'
end

function __memspy_is_at
    set -l words (commandline -opc)
    contains -- "$words[2]" $argv; and not contains -- -- $words
end

function __memspy_add_options --argument-names command
    # A long option has its meaning on the next line.
    for line in (memspy $command --help | sed -zE 's/\n {8,}/ /g')
        string match -qr '^  (-(?<short>.), |    )--(?<long>[a-z-]+)( (?<value>[A-Z=]+))? +(?<meaning>.*)' -- $line
        or continue
        set -l more -s$short
        test -n "$short"; or set more
        switch "$value"
            case ''
            case PID TARGET
                set -a more -xa '(__memspy_pythons)'
            case FILE PATH BASE
                set -a more -rF
            case DIR
                set -a more -xa '(__fish_complete_directories)'
            case HOW
                set -a more -xa 'total rate'
            case MODE
                set -a more -xa 'cpu wall gil'
            case VIEW
                set -a more -xa 'held allocated peak time'
            case FORMAT
                set -a more -xa (string replace -ra ',| or' '' $meaning)
            case '*'
                set -a more -x
        end
        complete -c memspy -n "__memspy_is_at $command" -l $long -d $meaning $more
    end
end

complete -c memspy -f
complete -c memspy -n __fish_use_subcommand -l help -l version -l licenses
memspy --help | sed -nE '/^Commands/,/^$/s/^  ([a-z])/\1/p' | while read -l command meaning
    complete -c memspy -n '__memspy_is_at "" help' -a $command -d (string trim $meaning)
    __memspy_add_options $command
end
complete -c memspy -n '__memspy_is_at dump top attach leak heap status stop doctor' -a '(__memspy_pythons)'
complete -c memspy -n '__memspy_is_at report heap run' -F
complete -c memspy -n '__fish_seen_subcommand_from run' -a '(__memspy_complete_program)'

function __memspy_complete_program
    set -l words (commandline -opc) (commandline -ct)
    set -l start (contains -i -- -- $words[1..-2])
    and complete -C (string join ' ' -- $words[(math $start + 1)..])
end
