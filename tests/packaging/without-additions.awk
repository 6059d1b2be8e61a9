# awk -f without-additions.awk BASELINE CURRENT CURRENT prints the abidw file CURRENT less what a
# release may add: enumerators, and fields past the old end of a struct that may grow. A field in
# the old tail padding stays, since older programs leave rubbish there. abidiff's own suppression for
# appended fields will not do: it hides every other change to the same struct as well.
#
# A struct may grow if it starts with `size`, or if it is anonymous, like those that fill the
# reserved room in kw_stats. Should one of those outgrow its room, the union around it changes.

function attribute(name) {
    if (!match($0, " " name "='[^']*'")) return ""
    return substr($0, RSTART + length(name) + 3, RLENGTH - length(name) - 4)
}

FNR == 1 { pass++ }
/<class-decl / {
    start = FNR
    bits = attribute("size-in-bits") + 0
    anonymous = attribute("is-anonymous")
    type = attribute("name")
}
/<data-member / { offset = attribute("layout-offset-in-bits") + 0 }
/<\/class-decl>|<union-decl / { start = 0 }

# An anonymous struct is known by its first field, which is why CURRENT is read twice.
/<var-decl / && start && offset == 0 && (anonymous || attribute("name") == "size") {
    key = anonymous ? "{" attribute("name") : type
    if (pass == 1) released_bits[key] = bits
    if (pass == 2 && key in released_bits && bits > released_bits[key]) cut_at[start] = released_bits[key]
}
/<enumerator / && pass == 1 { released_enumerators[attribute("name")] }
pass < 3 { next }

FNR in cut_at { sub(/size-in-bits='[0-9]+'/, "size-in-bits='" cut_at[FNR] "'") }
/<data-member / { appended = start in cut_at && offset >= cut_at[start] }
appended { appended = !/<\/data-member>/; next }
/<enumerator / && !(attribute("name") in released_enumerators) { next }
{ print }
