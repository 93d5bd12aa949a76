"""Text that stands in for a missing value. Each kind knows its own dummies besides."""

import re

from stream_fusion.values.folding import unaccented

_LONGEST = 40
_UNKNOWN = (
    "unknown|undefined|unspecified|not (available|applicable|known|specified|provided|given|set)"
    "|no (data|value|information)|unbekannt|keine angaben?|k\\. ?a\\.?|nicht (bekannt|vorhanden)"
    "|inconnue?|non (renseignee?|disponible|communiquee?|disponibile|specificato)|sconosciut[oa]"
    "|desconocid[oa]|no (disponible|aplica|consta)|sin datos|desconhecid[oa]|nao informad[oa]"
    "|onbekend|n\\.v\\.t\\.?|ukjent|ukendt|okand|tuntematon|nieznan[ya]|brak danych|bilinmiyor"
    "|неизвестно|нет данных|不明|未知|未設定"
)
_PLACEHOLDER = re.compile(
    rf"[-?.*_/# ]*|#?n/a|n\.a\.?|n/d|tb[acd]|\\n|x{{3,}}[-. x]*x|{_UNKNOWN}"
    r"|[(<\[](null|none|nil|na|n/a|blank|empty|unknown|missing|not set|object object)[)>\]]"
    r"|#(ref|value|div/0|null|num|spill|calc|error|wert|bezug|valeur|¡?valor)!|#(name\?|nv)"
    r"|invalid date|99[-/.]99[-/.]9999|9999-99-99|00+[-/.]00[-/.]00+([ t]0+:0+(:0+(\.0+)?)?z?)?"
)
_MACHINE_NULLS = {"null", "NULL", "NaN", "nan", "NaT"}
# Namibia, a surname or a category, where the column holds words.
_NULLS_UNLESS_TEXT = {"na", "null", "none", "nan", "nil", "nat", "missing", "empty", "blank"}
_NO_NAME = re.compile(
    r"(test|dummy|asdf|xxx|unknown)( \1)*|test (user|name|customer|company)|none|do not use"
    r"|no (name|address)|same as above|n\. ?n\.|(john|jane) doe|(max|erika) mustermann"
)


def is_placeholder(text: str, folded: str) -> bool:
    if len(folded) > _LONGEST:
        return False
    return text in _MACHINE_NULLS or bool(_PLACEHOLDER.fullmatch(unaccented(folded)))


def is_null_word(text: str) -> bool:
    return text.lower() in _NULLS_UNLESS_TEXT


def is_no_name(text: str) -> bool:
    """`Na` is a surname."""
    return text == "NA" or (len(text) <= _LONGEST and bool(_NO_NAME.fullmatch(text.lower())))
