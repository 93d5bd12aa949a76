"""Recognizes text that stands in for a missing value. Each kind also knows its own placeholders."""

import re

from stream_fusion.values.folding import unaccented

_LONGEST = 120
_UNKNOWN = (
    "unknown|undefined|unspecified|not (available|applicable|known|specified|provided|given|set)"
    "|no (data|value|information)|unbekannt|keine angaben?|k\\. ?a\\.?|nicht (bekannt|vorhanden)"
    "|inconnue?|non (renseignee?|disponible|communiquee?|disponibile|specificato)|sconosciut[oa]"
    "|desconocid[oa]|no (disponible|aplica|consta)|sin datos|desconhecid[oa]|nao informad[oa]"
    "|onbekend|n\\.v\\.t\\.?|ukjent|ukendt|okand|tuntematon|nieznan[ya]|brak danych|bilinmiyor"
    "|no (especificad[oa]|informad[oa]|registra|tiene)|sin (informacion|especificar|dato)"
    "|nao (disponivel|se aplica|consta|possui|tem)|sem (informacao|dados)|sans objet|neant"
    "|non (connue?|precisee?|applicable|applicabile|indicato|pervenuto)|entfallt|ohne angaben?"
    "|nicht (angegeben|verfugbar|zutreffend)|niet (bekend|van toepassing|beschikbaar)|nvt"
    "|ikke (oppgitt|oplyst|angivet)|ej (angivet|angiven|tillampligt)|uppgift saknas|ei tiedossa"
    "|nie (dotyczy|podano)|neznam[oyae]|neuvedeno|ismeretlen|nincs adat|necunoscuta?|nepoznato"
    "|belirtilmemis|tidak (diketahui|ada)|khong (ro|co)|αγνωστ\u03bf|невідомо|немає даних"
    "|неизвест(но|ен)|нет данных|не указан[\u043e\u0430]?|отсутствует|н/д|غير معروف|לא ידוע"
    "|不明|未知|未設定|未入力|該当なし|不详|不詳|暂无|未填写|알 ?수 ?없음|미상|ไม่ระบุ|अज्ञात"
)
# What a person, a language model or a censor writes in place of an answer.
_TOLD = (
    "(mentioned|stated|found|listed|disclosed|reported|indicated|specified|provided|given"
    "|available)"
)
_TEXT = r"(the|this) (given |provided )?(text|document|source|passage|article|context|page|input)s?"
_CANNOT = "(can ?not|can't|could not|couldn't)"
_REFUSAL = (
    rf"((information |this is |it is )?not (explicitly |clearly )?{_TOLD}"
    rf"|(there is )?no (mention|answer|information|data)( {_TOLD})?|none {_TOLD}"
    r"|(insufficient|not enough) (information|data|context)"
    rf"|{_CANNOT} be (determined|found|inferred|answered)"
    rf"|((i'm |i am )?sorry,? (but )?)?(i {_CANNOT}|(i am |i'm |i was )?unable to)"
    r" (determine|find|answer|provide|identify)( (it|this|that)| (this|that|the|an|any) "
    r"(information|answer|question))?)"
    rf"( (in|from|based on) {_TEXT})?"
    rf"|{_TEXT} (does not|doesn't) (say|state|mention|specify|provide|contain|include)\b.*"
    r"|i (do not|don't) know|prefer not to (say|answer)|declined? to (say|state|answer)"
    r"|[(<\[*]*(redacted|withheld|undisclosed)[)>\]*]*|[█•][█• -]*"
)
_PLACEHOLDER = re.compile(
    rf"[-?.*_/# ]*|#?n/a|n\.a\.?|n/d|n\.d\.|s/[di]|tb[acd]|\\n|x{{3,}}[-. x]*x|{_UNKNOWN}"
    rf"|{_REFUSAL}"
    r"|[(<\[](null|none|nil|na|n/a|blank|empty|unknown|missing|not set|object object)[)>\]]"
    r"|#(ref|value|div/0|null|num|spill|calc|error|wert|bezug|valeur|¡?valor)!|#(name\?|nv)"
    r"|invalid date|99[-/.]99[-/.]9999|9999-99-99|00+[-/.]00[-/.]00+([ t]0+:0+(:0+(\.0+)?)?z?)?"
)
_MACHINE_NULLS = {"null", "NULL", "NaN", "nan", "NaT"}
# In a column of words, these may be real: Namibia, a surname or a category.
_NULLS_UNLESS_TEXT = {"na", "null", "none", "nan", "nil", "nat", "missing", "empty", "blank"}
_NULLS_UNLESS_TEXT |= {"keine", "aucun", "aucune", "ninguno", "ninguna", "nessuno", "nessuna"}
_NULLS_UNLESS_TEXT |= {"nenhum", "nenhuma", "geen", "ingen", "brak", "yok", "无", "なし", "없음"}
_NO_NAME = re.compile(
    r"(test|dummy|asdf|xxx|unknown)( \1)*|test (user|name|customer|company)|none|do not use"
    r"|no (name|address)|same as above|n\. ?n\.|(john|jane) doe|(max|erika) mustermann"
    r"|muster(firma( gmbh)?|stadt|(stra(ss|ß)e|str\.?|weg) \d+)|(ola|kari) nordmann|pinco pallino"
    r"|fulan[oa] de tal|prueba( prueba)?|teste teste|тест( тест)?|ohne namen?|sans (nom|adresse)"
    r"|sin (nombre|direcci[oó]n)|sem (nome|endere[cç]o)|senza (nome|indirizzo)|keine adresse"
    r"|siehe oben|nomen nescio|123 fake st(reet)?|anytown|テスト|测试"
)


def is_placeholder(text: str, folded: str) -> bool:
    """Return whether the text means "missing" in any kind of attribute, as `N/A` does."""
    if len(folded) > _LONGEST:
        return False
    plain = unaccented(folded)
    is_sentence = plain.endswith(".") and _PLACEHOLDER.fullmatch(plain[:-1])
    return text in _MACHINE_NULLS or bool(is_sentence or _PLACEHOLDER.fullmatch(plain))


def is_null_word(text: str) -> bool:
    """Return whether the text is a word such as `none`, which in most kinds means "missing"."""
    return text.lower() in _NULLS_UNLESS_TEXT


def is_placeholder_name(text: str) -> bool:
    """Return whether the text is a placeholder for a name or an address, such as `John Doe`.

    `NA` counts only in capitals, because `Na` is a surname.
    """
    return text == "NA" or (len(text) <= _LONGEST and bool(_NO_NAME.fullmatch(text.lower())))
