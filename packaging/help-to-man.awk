# Turns one --help text into a man page. Takes the variables name, summary, version and related,
# and in entries the path of manual-entries.txt.

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    sub(/ +$/, "", text)
    return "\\&" text
}

function begin(title) {
    if (section == title)
        return
    if (section == "EXAMPLES")
        print ".EE"
    section = title
    print ".SH " title
    if (section == "EXAMPLES")
        print ".EX"
}

function is_for_this_page(title, commands) {
    return commands == "*" || index(" " commands " ", " " substr(name, length("fdotap-") + 1) " ") ||
        (name == "fdotap" && title == "ENVIRONMENT")
}

function print_entries(line, field) {
    while ((getline line <entries) > 0) {
        if (split(line, field, "|") != 4 || !is_for_this_page(field[1], field[2]))
            continue
        begin(field[1])
        print ".TP\n\\fB" escaped(field[3]) "\\fR\n" escaped(field[4])
    }
}

BEGIN {
    print ".TH " toupper(name) " 1 \"\" \"" version "\" \"fdotap manual\""
    print ".nh\n.ad l"
    begin("NAME")
    print name " \\- " tolower(substr(summary, 1, 1)) substr(summary, 2)
}

sub(/^(Usage|  or): +/, "") {
    begin("SYNOPSIS")
    print escaped($0) "\n.br"
    next
}

/^ *$/ {
    after_blank = 1
    next
}

/^Examples?:$/ {
    begin("EXAMPLES")
    next
}

section == "EXAMPLES" && sub(/^  /, "") {
    print escaped($0)
    next
}

# A heading among the options.
/^ ?[^ ].*:$/ {
    begin("OPTIONS")
    sub(/^ /, "")
    sub(/:$/, "")
    print ".SS " escaped($0)
    next
}

# An option or a command, then two blanks or more, then what it does.
/^ +-/ || (name == "fdotap" && /^  [a-z]/) {
    begin(name == "fdotap" ? "COMMANDS" : "OPTIONS")
    sub(/^ +/, "")
    if (match($0, /  +[^ ]/))
        print ".TP\n\\fB" escaped(substr($0, 1, RSTART - 1)) "\\fR\n" \
            escaped(substr($0, RSTART + RLENGTH - 1))
    else
        print escaped($0)
    after_blank = 0
    next
}

{
    if (section == "SYNOPSIS")
        begin("DESCRIPTION")
    else if (section == "EXAMPLES")
        begin("NOTES")
    else if (after_blank)
        print ".PP"
    after_blank = 0
    sub(/^ +/, "")
    print escaped($0)
}

END {
    print_entries()
    begin("SEE ALSO")
    count = split(related, pages, " ")
    for (i = 1; i <= count; i++)
        print ".BR \\%" pages[i] " (1)" (i < count ? "," : "")
    print ".PP\nThe full manual is installed in share/doc/fdotap."
}
