# awk -f without-additions.awk BASELINE CURRENT prints the abidw file CURRENT less what a release may
# add: enumerators, and fields past the old end of a struct that starts with `size`. A field in the
# old tail padding stays, since older programs leave rubbish there. abidiff's own suppression for
# appended fields will not do: it hides every other change to the same struct as well.

function attribute(name) {
    if (!match($0, " " name "='[^']*'")) return ""
    return substr($0, RSTART + length(name) + 3, RLENGTH - length(name) - 4)
}

/<(class|union)-decl / { type = attribute("name"); bits = attribute("size-in-bits") }
/<data-member / { offset = attribute("layout-offset-in-bits") + 0 }

NR == FNR {
    if (/<var-decl name='size'/ && offset == 0) released_bits[type] = bits + 0
    if (/<enumerator /) released_enumerators[attribute("name")]
    next
}

/<class-decl / && type in released_bits && bits + 0 > released_bits[type] {
    sub(/size-in-bits='[0-9]+'/, "size-in-bits='" released_bits[type] "'")
}
/<data-member / { appended = type in released_bits && offset >= released_bits[type] }
appended { appended = !/<\/data-member>/; next }
/<enumerator / && !(attribute("name") in released_enumerators) { next }
{ print }
