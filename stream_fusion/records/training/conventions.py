"""Learns how each source writes an attribute: its decorations, code list, scale and losses.

The sources are put in order, with those that agree most with the others first. Each is compared
with the ones before it, so the commonest way to write a value becomes the usual form.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.group_index import Flags, GroupIndex, Indices
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.cells import Cells
from stream_fusion.records.conventions import (
    USUAL,
    Convention,
    Decoration,
    Synonym,
    configured_decorations,
)
from stream_fusion.records.domains import ClaimReader, Domain
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.training.comparisons import (
    CLAIM,
    Claims,
    Pairs,
    find_decoration,
    find_rounding,
    find_scale,
    find_synonyms,
    find_width,
)
from stream_fusion.records.training.units import units_explain
from stream_fusion.values.meaning import CLEARED, Value
from stream_fusion.values.quantities import split_quantity

_MOST_CLAIMS = 30_000
_MOST_SOURCES = 100
_PARTNERS = 3  # A claim is compared with this many of the first claims in its cell.
_PERSONAL_KINDS = {"name", "email", "phone", "street", "postcode", "url", "time"}
_CONTACT_OR_ID = re.compile(r"@|\d{4}|(\d\D?){7}|^[^\W\d]+[._][^\W\d]+$")

Reader = Callable[[Domain], ClaimReader]


def with_conventions(
    domain: Domain, batch: Batch, name: str, cells: Cells, reader_of: Reader
) -> Domain:
    """Return the domain with what its sources' conventions are. `cells` are read without them."""
    if domain.kind.name in ("exact", "list") or reader_of(domain).settings(name).map is False:
        return domain
    if len(batch.sources.values) < 2 or not cells.has_contest:
        return domain
    compared = _Comparison(batch, name, cells, reader_of(domain))
    for step in _with_decorations, _with_translations, _with_losses:
        if (learned := step(domain, compared)) != domain:
            domain, reader = learned, reader_of(learned)
            compared = _Comparison(batch, name, reader.cells(batch, name), reader)
    return domain


def claims_in(cells: Cells, batch: Batch) -> Claims:
    """List the claims in one attribute's cells, without placeholders and claims of no value."""
    claims, codes = np.zeros(len(cells.rows), CLAIM), cells.codes[cells.spellings.of]
    claims["row"], claims["source"] = cells.rows, batch.sources.codes[cells.rows]
    claims["code"], claims["text"] = codes, cells.origins[codes]
    claims["candidate"], claims["cluster"] = cells.claims.of, cells.clusters.of[cells.claims.of]
    for field in "identity", "magnitude":
        claims[field] = cells.parsed[field][codes]
    cleared = cells.values.index(CLEARED) if CLEARED in cells.values else NO_CLAIM
    return claims.compress(~cells.parsed["is_placeholder"][codes] & (claims["text"] != cleared))


class _Comparison:
    """Holds one attribute's claims, and pairs each with those of the sources before its own."""

    def __init__(self, batch: Batch, name: str, cells: Cells, reader: ClaimReader) -> None:
        self.batch, self.name, self.cells, self.reader = batch, name, cells, reader
        claims = claims_in(cells, batch)
        claims = claims[claims["source"] != NO_CLAIM][:_MOST_CLAIMS]
        self.sources = self._in_order(claims)
        ranks = np.full(len(batch.sources.values), len(self.sources))
        ranks[self.sources] = np.arange(len(self.sources))
        self.claims = claims = claims[np.lexsort((ranks[claims["source"]], claims["cluster"]))]
        self.given = claims["identity"].copy()  # Before any translation.
        firsts = claims["cluster"].searchsorted(claims["cluster"])
        later = np.arange(len(claims)).repeat(_PARTNERS)
        earlier = (firsts[:, None] + np.arange(_PARTNERS)).ravel()
        later, earlier = later[earlier < later], earlier[earlier < later]
        is_pair = claims["source"][later] != claims["source"][earlier]
        self._later, self._earlier = later[is_pair], earlier[is_pair]

    def _in_order(self, claims: Claims) -> list[int]:
        """Return the busiest sources, beginning with the one whose form is the usual one."""
        names, counts = self.batch.sources.values, np.bincount(claims["source"])
        busy = np.flatnonzero(counts >= SETTINGS.convention_clusters).tolist()
        busy = sorted(busy, key=lambda source: (-counts[source], names[source]))[:_MOST_SOURCES]
        agreeing, others = (
            np.bincount(claims[by])[claims[by]] - 1 for by in ("candidate", "cluster")
        )
        compared = np.bincount(claims["source"], others > 0) + SETTINGS.convention_clusters
        agreement = np.bincount(claims["source"], agreeing / np.maximum(others, 1)) / compared

        def precedence(source: int) -> tuple[bool, float, float]:
            places = claims["text"][claims["source"] == source][:50].tolist()
            texts = [str(self.cells.values[place]) for place in places]
            is_stated = self.reader.configured_scale(self.name, names[source]) is not None
            if self.reader.domain(self.name).kind.measure:
                is_stated |= 2 * sum(map(bool, map(split_quantity, texts))) > len(texts)
            # Of forms that are as common, the longer is the one that a reader understands.
            return is_stated, round(agreement[source], 1), sum(map(len, texts)) / len(texts)

        return sorted(busy, key=precedence, reverse=True)

    def with_earlier(self, source: int) -> Pairs:
        """Pair the source's claims with those of the sources before it."""
        is_own = self.claims["source"][self._later] == source
        return self._pairs(self._later[is_own], self._earlier[is_own])

    def with_all(self, source: int) -> tuple[Indices, Indices]:
        """Return the places of the source's claims, and of their partners of any rank."""
        own, other = np.append(self._later, self._earlier), np.append(self._earlier, self._later)
        is_own = self.claims["source"][own] == source
        order = own[is_own].argsort(kind="stable")
        return own[is_own][order], other[is_own][order]

    def with_each_other(self, source: int) -> Iterator[Pairs]:
        """Pair the source's claims with those of each source that it mostly differs from."""
        own, other = self.with_all(source)
        partners, candidates = self.claims["source"][other], self.claims["candidate"]
        differing = np.bincount(partners, candidates[own] != candidates[other])
        is_apart = differing > np.maximum(np.bincount(partners) / 2, SETTINGS.convention_clusters)
        for partner in [each for each in self.sources if each in np.flatnonzero(is_apart)][
            :_PARTNERS
        ]:
            yield self._pairs(own[partners == partner], other[partners == partner])

    def with_others(self, source: int) -> Pairs:
        """Pair the source's claims with those of any other source."""
        return self._pairs(*self.with_all(source))

    def _pairs(self, own: Indices, other: Indices) -> Pairs:
        claims, least = self.claims, SETTINGS.convention_clusters
        return Pairs(claims.take(own), claims.take(other), self.cells.values, least)

    @cached_property
    def _former_values(self) -> Indices:
        """Return the identity of each row's previous value, or 0."""
        places = self.batch.times_of(self.name)["earlier"]
        rows = [row for row in self.claims["row"].tolist() if places[row]]
        former = [self.batch.earlier_values[places[row]][-1].value or "?" for row in rows]
        identities = np.zeros(len(places), np.int64)
        identities[rows] = self.reader.parse(self.name, former)["identity"]
        return identities

    def began_later(self, pairs: Pairs, fits: Flags) -> bool:
        """Return whether the sources agreed at first, so that the difference is a fault."""
        former, own, other = self._former_values, pairs.own[fits], pairs.other[fits]
        agreed = (former[own["row"]] == other["identity"]) | (
            former[other["row"]] == own["identity"]
        )
        if agreed.mean() > SETTINGS.convention_formerly_equal:
            return True
        is_same = ~pairs.differs & np.isin(pairs.other["magnitude"], 0, invert=True)
        times = self.batch.times_of(self.name)[pairs.own["row"]]
        timed = np.flatnonzero((fits | is_same) & times["is_stated"])
        first = timed[times["time"][timed].argsort(kind="stable")[: pairs.least]]
        is_scale = np.isfinite(own["magnitude"] + other["magnitude"]).all()
        return bool(is_scale and 2 * is_same[first].sum() > len(first))

    def tells_apart(self, one: int, other: int) -> bool:
        """Return whether any source uses both values, which shows that they are two."""
        sources, size = self.claims["source"], len(self.batch.sources.values)
        counts = [np.bincount(sources[self.given == value], None, size) for value in (one, other)]
        rarer, commoner = np.minimum(*counts), np.maximum(*counts)
        return bool((rarer > np.maximum(SETTINGS.synonym_slips * commoner, 1)).any())


def _with_decorations(domain: Domain, compared: _Comparison) -> Domain:
    """Add the prefixes, suffixes and separators that carry no meaning."""
    if domain.kind.measure:
        return domain  # A unit has a meaning. Numbers that lack it may have a scale.
    if configured_decorations(compared.reader.settings(compared.name)) is not None:
        return domain
    found: dict[Decoration, list[int]] = {}
    for source in compared.sources:
        decoration = next(
            filter(None, map(find_decoration, compared.with_each_other(source))), None
        )
        if decoration and not could_identify(decoration.prefix + decoration.suffix):
            found.setdefault(decoration, []).append(source)
    separators = "".join(sorted({mark for each in found for mark in each.separators}))
    decorations: dict[Decoration, list[int]] = {}
    for each, sources in found.items():
        merged = replace(each, separators=separators) if each.separators else each
        decorations.setdefault(merged, []).extend(sources)
    texts = [compared.cells.values[place] for place in compared.claims["text"][:1000].tolist()]
    names = compared.batch.sources.values
    described = (
        replace(
            each,
            is_usual=bool(each.separators)
            or 2 * sum(each.removed_from(text) is not text for text in texts) > len(texts),
            sources=tuple(sorted(names[source] for source in sources)),
        )
        for each, sources in decorations.items()
    )
    longest_first = sorted(described, key=lambda each: -len(each.prefix + each.suffix))
    return replace(domain, decorations=tuple(longest_first))


def _with_translations(domain: Domain, compared: _Comparison) -> Domain:
    """Add each source's scale and synonyms."""
    conventions, claims, meanings = {}, compared.claims, dict[int, Synonym]()
    for source in compared.sources[1:]:
        name, pairs = compared.batch.sources.values[source], compared.with_earlier(source)
        if pairs.differs.sum() < pairs.least:
            continue
        scale, synonyms, is_own = 1.0, [], claims["source"] == source
        is_open = compared.reader.configured_scale(compared.name, name) is None
        if is_open and domain.kind.name == "number":
            scale, fits = find_scale(pairs)
            if scale != 1 and (
                compared.began_later(pairs, fits)
                or units_explain(compared.batch, pairs.only(fits), scale)
            ):
                scale = 1.0
            claims["magnitude"][is_own] *= scale
        for fits in find_synonyms(pairs):
            own, other = pairs.own[fits][0], pairs.other[fits]
            written, meant = int(own["identity"]), int(other["identity"][0])
            if compared.tells_apart(written, meant) or compared.began_later(pairs, fits):
                continue
            meaning = meanings.setdefault(meant, _meaning_of(compared, meant, domain))
            synonyms.append(replace(meaning, of=written))
            for field in "identity", "magnitude":
                claims[field][is_own & (compared.given == written)] = other[field][0]
        if (convention := Convention(scale, tuple(synonyms))) != USUAL:
            conventions[name] = convention
    return replace(domain, conventions=dict(sorted(conventions.items())))


def _meaning_of(compared: _Comparison, identity: int, domain: Domain) -> Synonym:
    """Describe a value by its commonest spelling, or by hashes if the model must not hold it."""
    claims = compared.claims[compared.given == identity]
    spellings, hashes = GroupIndex.by(claims["text"]), compared.cells.parsed["spelling"]
    best = claims[np.lexsort((hashes[claims["code"]], spellings.count()[spellings.of]))[-1]]
    text, row = compared.cells.values[best["text"]], compared.cells.parsed[best["code"]]
    is_rare = len(np.unique(claims["cluster"])) < SETTINGS.convention_clusters
    if is_rare or domain.kind.name in _PERSONAL_KINDS or could_identify(text):
        return Synonym(0, None, identity, int(row["canonical"]), tuple(row["details"].tolist()))
    for decoration in domain.decorations:
        text = decoration.removed_from(text)
    return Synonym(0, text)


def could_identify(value: Value) -> bool:
    """Return whether the value looks like a person's name, login, address or number.

    >>> [could_identify(text) for text in ("Ida Moe", "ida.moe", "E10442", "On hold", "Active")]
    [True, True, True, False, False]
    """
    if isinstance(value, list | dict) or _CONTACT_OR_ID.search(text := str(value)):
        return True
    words = [word for word in text.split() if word[0].isalpha()]
    # Only a capital followed by words in lower case, as in a sentence, is no name.
    return len(words) > 1 and not (words[0].istitle() and all(map(str.islower, words[1:])))


def _with_losses(domain: Domain, compared: _Comparison) -> Domain:
    """Add the width or the precision of each source that keeps only a part of its values."""
    conventions = dict(domain.conventions)
    find = find_rounding if domain.kind.name == "number" else find_width
    for source in compared.sources if domain.kind.name not in ("time", "boolean") else ():
        if loss := find(compared.with_others(source)):
            name = compared.batch.sources.values[source]
            conventions[name] = replace(conventions.get(name, USUAL), loss=loss)
    return replace(domain, conventions=dict(sorted(conventions.items())))
