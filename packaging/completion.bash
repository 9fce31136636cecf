# Completion for evenkeel(8). Commands, flags and keywords all come from the program's --help.
# shellcheck shell=bash

_evenkeel_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2")
}

_evenkeel_commands() {
    "$1" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p'
}

# Turns a command's help into a line for each spelling of a flag: the spelling, and its value's name.
_evenkeel_flags() {
    sed -En -e 's/^ +(-[[:alnum:]]), (--[a-z0-9-]+)( [^ ]+)?( .*)?$/\1\3\n\2\3/p;t' \
        -e 's/^ +(--[a-z0-9-]+)( [^ ]+)?( .*)?$/\1\2/p' <<<"$1"
}

_evenkeel() {
    local program=${1/#\~\//$HOME/} current=${COMP_WORDS[COMP_CWORD]}
    local previous=${COMP_WORDS[COMP_CWORD - 1]} command=${COMP_WORDS[1]}
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _evenkeel_offer "$(_evenkeel_commands "$program") help --help --version" "$current"
        return
    elif [[ $command == help ]]; then
        ((COMP_CWORD > 2)) || _evenkeel_offer "$(_evenkeel_commands "$program")" "$current"
        return
    fi

    # Bash splits --config=FILE into three words.
    if [[ $current == = ]]; then
        current=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi

    local help flag value flags=
    help=$("$program" help "$command" 2>/dev/null) || return 0
    while read -r flag value; do
        if [[ $flag == "$previous" && -n $value ]]; then
            [[ $value != @(FILE|SOCKET|PATH) ]] || _evenkeel_files "$current"
            return
        fi
        [[ $flag != --* ]] || flags+=" $flag"
    done < <(_evenkeel_flags "$help")

    local synopsis=${help%%$'\n'*} keywords
    synopsis=${synopsis#*" $command "}
    keywords=$(tr -cs 'A-Za-z0-9_-' '\n' <<<"$synopsis" | grep '^[a-z]')
    if [[ $current != -* && ($synopsis == *OLD* || $command == search ||
        ${COMP_WORDS[COMP_CWORD - 2]} == import) ]]; then
        _evenkeel_files "$current"
    elif [[ $current != -* && -n $keywords ]]; then
        _evenkeel_offer "$keywords" "$current"
    else
        _evenkeel_offer "$flags" "$current"
    fi
}

_evenkeel_files() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$1")
}

complete -F _evenkeel evenkeel
