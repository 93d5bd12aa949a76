"""Parses claims by their kind and locale, and flags placeholders and invalid values."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_fusion.core.config import AttributeConfig, Config, Validity
from stream_fusion.core.group_index import Flags, GroupIndex, Indices, factorize, is_in
from stream_fusion.records.batch import NO_CLAIM, Batch, Column, SparseCells
from stream_fusion.records.cells import Cells, ParsedClaims, cluster_of_rows
from stream_fusion.records.config_lookup import ConfigLookup
from stream_fusion.records.conventions import (
    USUAL,
    Convention,
    Decoration,
    Synonym,
    Translator,
    configured_decorations,
)
from stream_fusion.records.lossy_copies import with_full_values
from stream_fusion.records.real_changes import WAYS, Timeline, discount_outdated_claims
from stream_fusion.records.validity import breaks, is_listed, is_valid
from stream_fusion.values.kinds import KINDS, interpret
from stream_fusion.values.locales import localized
from stream_fusion.values.meaning import Kind, Value
from stream_fusion.values.parsed import ParsedValues, ValueParser, is_real

_UNNAMED = "\0unnamed"  # No config has a setting for it.
_MANY_VALUES = 30  # Among fewer, finding the undisputed ones takes longer than parsing them.
_CACHED = 4096
_NONE = np.zeros(0, np.intp)


class _Block(NamedTuple):
    """Holds claims that are read alike: those of one column, or all the sparse ones."""

    name: str
    kind: Kind
    rows: Indices
    claims: Column  # It has an entry for each of `rows`.


class Domain(Struct, frozen=True, omit_defaults=True):
    """A domain is what training learned about an attribute's values.

    It holds them as hashes, except for decorations and the meanings of some synonyms.
    """

    kind: Kind = Kind()
    source_kinds: dict[str, Kind] = {}  # For the sources that have another locale.
    placeholders: tuple[int, ...] = ()
    source_placeholders: dict[str, tuple[int, ...]] = {}
    accepted: tuple[int, ...] = ()  # They look invalid or like placeholders, but proved real.
    checks_kind: bool = True  # A value that is not of the kind loses.
    # For each of `WAYS`: the chance that the latest value is right.
    change_chances: tuple[float, ...] = ()
    decorations: tuple[Decoration, ...] = ()
    conventions: dict[str, Convention] = {}  # By source.

    @property
    def holds_values(self) -> bool:
        """Return whether the domain has any text from the records."""
        meant = (each.text for own in self.conventions.values() for each in own.synonyms)
        return bool(self.decorations) or any(text is not None for text in meant)

    def shared_convention(self) -> Convention:
        """Return the synonyms on which no sources differ, for values that have no source."""
        meanings: dict[int, set[Synonym]] = defaultdict(set)
        for synonym in (each for own in self.conventions.values() for each in own.synonyms):
            meanings[synonym.of].add(synonym)
        return Convention(synonyms=tuple(own.pop() for own in meanings.values() if len(own) == 1))


class ClaimReader:
    """Reads claims by their learned domain and by the config, which outranks it."""

    def __init__(
        self, domains: Mapping[str, Domain], config: Config, parser: ValueParser | None = None
    ) -> None:
        self.domains, self._parser = domains, parser or ValueParser()
        self._config = ConfigLookup(config)
        self.domain = lru_cache(_CACHED)(self._domain)
        self._translator = lru_cache(_CACHED)(self._new_translator)

    def settings(self, name: str) -> AttributeConfig:
        """Return the attribute's settings in the config, or the defaults."""
        return self._config.attribute(name)

    def _domain(self, name: str) -> Domain:
        """Return the attribute's learned domain, with the config's settings applied."""
        domain, settings = self.domains.get(name, _UNKNOWN), self.settings(name)
        kind = KINDS[settings.kind_name] if settings.kind_name else domain.kind
        if isinstance(settings.map, dict) and not settings.kind_name:
            # A column of codes in digits is no longer one of numbers once they stand for words.
            meant = islice(settings.map.values(), _MANY_VALUES)
            kind = Kind() if any(interpret(kind, each).is_invalid for each in meant) else kind
        if settings.map is False:
            domain = replace(domain, decorations=(), conventions={})
        if kind.name != domain.kind.name:
            domain = Domain(kind, change_chances=domain.change_chances)
        elif settings.kind and kind.date_order:
            domain = replace(domain, kind=kind, source_kinds={})
        if settings.unit and settings.unit != domain.kind.measure:
            # What was learnt in another unit does not hold in this one.
            domain = replace(domain, conventions={}) if domain.kind.measure else domain
            kinds = {
                source: replace(own, measure=settings.unit)
                for source, own in domain.source_kinds.items()
            }
            domain = replace(
                domain, kind=replace(domain.kind, measure=settings.unit), source_kinds=kinds
            )
        if settings.locale:
            domain = replace(domain, kind=localized(domain.kind, settings.locale), source_kinds={})
        if (decorations := configured_decorations(settings)) is not None:
            domain = replace(domain, decorations=decorations)
        return domain

    def kind(self, name: str, source: str | None) -> Kind:
        """Return the attribute's kind, in the locale in which this source writes it."""
        domain = self.domain(name)
        return self._kind_of(source, domain, domain.kind) if source else domain.kind

    def _kind_of(self, source: str, domain: Domain, usual: Kind) -> Kind:
        """Return the source's learned kind, or else `usual`, in its configured locale."""
        kind = domain.source_kinds.get(source, usual)
        locale = self._config.locale(source)
        return localized(kind, locale) if locale else kind

    def configured_scale(self, name: str, source: str) -> float | None:
        """Return the factor that the config gives for this source's numbers, if any."""
        return self._config.scale(name, source)

    def convention(self, name: str, source: str) -> Convention:
        """Return how the source writes the attribute. The config outranks the model."""
        convention = self.domain(name).conventions.get(source, USUAL)
        scale = self.configured_scale(name, source)
        if scale is not None and scale != convention.scale:
            # The place of a rounding moves with the scale.
            convention = Convention(scale, convention.synonyms)
        if self._config.has_losses(name):
            return replace(convention, loss=self._config.loss(name, source, convention.loss))
        return convention

    def translator(self, name: str, source: str | None) -> Translator | None:
        """Return the translator of a source's values, or None if they need none."""
        convention = self.convention(name, source) if source else None
        return self._translator(name, self.kind(name, source), convention)

    def _new_translator(
        self, name: str, kind: Kind, convention: Convention | None
    ) -> Translator | None:
        """Combine the convention with the attribute's decorations and the config's map."""
        domain, table = self.domain(name), self.settings(name).map
        convention = convention or domain.shared_convention()
        synonyms = {synonym.of: synonym for synonym in convention.synonyms}
        translator = Translator(self._parser, kind, domain.decorations, convention.scale, synonyms)
        if isinstance(table, dict):
            # A meaning stands for itself, so that flat rows spell it in one way.
            written, meant = [*table.values(), *table], [*table.values()] * 2
            parsed = self._parser.parse(list(map(translator.bare, written)), kind)
            for identity, text in zip(parsed["identity"].tolist(), meant, strict=True):
                synonyms[identity] = Synonym(identity, text)
        return translator if synonyms or domain.decorations or convention.scale != 1 else None

    def _translated(
        self, name: str, values: list[Value], kind: Kind, convention: Convention | None = None
    ) -> ParsedValues:
        """Parse values that are written by this convention, or by any if it is None."""
        parsed = self._parser.parse(values, kind)
        if translator := self._translator(name, kind, convention):
            translator.translate(values, parsed)
        return parsed

    def parse(
        self,
        name: str,
        values: list[Value],
        kind: Kind | None = None,
        placeholders: Sequence[int] = (),
        convention: Convention | None = None,
    ) -> ParsedValues:
        """Parse values of the attribute, and flag the placeholders and invalid values.

        Pass `kind`, `placeholders` and `convention` to read the values as one source means them.
        """
        kind = kind or self.domain(name).kind
        parsed = self._translated(name, values, kind, convention)
        self._flag(name, parsed, kind, placeholders, convention)
        return parsed

    def _flag(
        self,
        name: str,
        parsed: ParsedValues,
        kind: Kind,
        placeholders: Sequence[int] = (),
        convention: Convention | None = None,
    ) -> None:
        """Correct in place which values are placeholders or invalid, by the domain and config."""
        domain, settings = self.domain(name), self.settings(name)
        if not domain.checks_kind:
            parsed["is_invalid"] = False
        if domain.accepted:
            is_accepted = is_in(parsed["identity"], domain.accepted)
            parsed["is_invalid"] &= ~is_accepted
            parsed["is_placeholder"] &= ~is_accepted
        if placeholders := (*domain.placeholders, *placeholders):
            parsed["is_placeholder"] |= is_in(parsed["identity"], placeholders)
        if settings.real_values:
            is_unnamed = ~is_listed(
                parsed, self._translated(name, list(settings.real_values), kind)
            )
            parsed["is_placeholder"] &= is_unnamed
            parsed["is_invalid"] &= is_unnamed
        if settings.placeholders:
            listed = self._translated(name, list(settings.placeholders), kind, convention)
            parsed["is_placeholder"] |= is_listed(parsed, listed)
        for constraint in self._config.limits(name):
            parsed["is_invalid"] |= breaks(parsed, constraint, kind)

    def cells(self, batch: Batch, name: str, of_items: bool = False) -> Cells:
        """Parse one attribute's claims, and group them into a cell for each cluster.

        Claims that fail the config's `valid` check are dropped, and outdated claims are
        down-weighted. `of_items` says that the column holds the items of the attribute's lists.
        """
        cells = Cells.gather(batch, self._read(batch, [name], None, of_items), per_cluster=True)
        return cells if of_items else self._discounted(cells, batch)

    def all_cells(
        self, batch: Batch, first: Sequence[str] = (), in_full: Container[str] | None = None
    ) -> Cells:
        """Do as `cells` does for all attributes at once, and leave out the empty cells.

        The attributes in `first` come first, whether or not the batch has them. If `in_full` is
        given, the other attributes' values are not parsed further than their cells' rankings need.
        """
        names = list(dict.fromkeys([*first, *batch.columns]))
        claims = self._read(batch, names, batch.sparse, in_full=in_full)
        return self._discounted(Cells.gather(batch, claims), batch)

    def _discounted(self, cells: Cells, batch: Batch) -> Cells:
        """Down-weight the outdated claims of the attributes that really change."""
        chances = [self.domains.get(name, _UNKNOWN).change_chances for name in cells.attributes]
        if not any(chances):
            return cells
        table = np.array([own or (0.0,) * len(WAYS) for own in chances])
        return discount_outdated_claims(Timeline.of(cells, batch), table)

    def _read(
        self,
        batch: Batch,
        names: list[str],
        sparse: SparseCells | None,
        of_items: bool = False,
        in_full: Container[str] | None = None,
    ) -> ParsedClaims:
        """Parse the claims in these columns, and then those in the sparse cells."""
        blocks, attributes = [], list(names)
        for name in names:
            column, kind = batch.column(name), self.domain(name).kind
            kind = replace(kind, name="auto") if of_items and kind.name == "list" else kind
            rows = (column.codes != NO_CLAIM).nonzero()[0]
            blocks.append(_Block(name, kind, rows, Column(column.codes[rows], column.values)))
        attribute = np.arange(len(names)).repeat([len(block.rows) for block in blocks])
        if sparse:
            order = sparse.attributes.codes.argsort(kind="stable")
            used, cells = sparse.attributes.of_rows(order), sparse.cells.of_rows(order)
            column = Column.recoded(cells.codes, cells.values)
            blocks.append(_Block(_UNNAMED, Kind(), sparse.rows[order], column))
            attribute = np.append(attribute, used.codes + len(names))
            attributes += used.values
        values = list(chain.from_iterable(block.claims.values for block in blocks))
        parsed = self._parser.parse_all(
            (block.claims.values, block.kind, self._undisputed(batch, block, in_full))
            for block in blocks
        )
        readings, origins, codes, first = [parsed], [np.arange(len(parsed))], [], 0
        for block in blocks:
            own = parsed[first : first + len(block.claims.values)]
            if translator := self._translator(block.name, block.kind, USUAL):
                translator.translate(block.claims.values, own)
            self._flag(block.name, own, block.kind, (), USUAL)
            codes.append(block.claims.codes + first)
            if found := list(self._read_by_source(batch, block, own)):
                claims, meant = map(np.concatenate, zip(*found, strict=True))
                keys = np.stack((codes[-1][claims], meant["identity"], is_real(meant)), axis=1)
                _, distinct, places = np.unique(keys, True, True, axis=0)
                origins.append(codes[-1][claims[distinct]])
                codes[-1][claims] = sum(map(len, readings)) + places
                readings.append(meant[distinct])
            first += len(own)
        parsed = np.concatenate(readings) if len(readings) > 1 else parsed
        rows, code = (np.concatenate([_NONE, *each]) for each in ([b.rows for b in blocks], codes))
        listed = ParsedClaims(
            attributes, attribute, rows, code, parsed, np.concatenate(origins), values
        )
        for place, block in enumerate(blocks):
            settings = self.settings(block.name)
            if settings.valid and of_items == ("union" in settings.rules):
                valid = settings.valid
                if translator := self.translator(block.name, None):
                    usual = map(translator.bare, map(translator.standard, valid.one_of))
                    valid = replace(valid, one_of=(*valid.one_of, *usual))
                listed = _only_valid(listed, place, valid, block.kind)
        losses = {
            (place, code): loss
            for place, name in enumerate(names)
            if self.domain(name).conventions or self._config.has_losses(name)
            for code, source in enumerate(batch.sources.values)
            if (loss := self.convention(name, source).loss)
        }
        return with_full_values(batch, listed, losses)

    def _undisputed(
        self, batch: Batch, block: _Block, in_full: Container[str] | None
    ) -> Flags | None:
        """Flag the values whose cells hold no other text, unless their meanings matter anyway."""
        if in_full is None or len(block.claims.values) < _MANY_VALUES or block.name in in_full:
            return None
        domain = self.domain(block.name)
        hashes = domain.placeholders or domain.source_placeholders or domain.accepted
        is_looked_up = hashes or domain.decorations or domain.conventions
        # Times are quicker to parse in full, since that is done for many at once.
        if (
            is_looked_up
            or domain.source_kinds
            or self._config.has_locales
            or block.kind.name == "time"
        ):
            return None
        clusters = GroupIndex(cluster_of_rows(batch)[block.rows], len(batch.cluster_ids))
        codes = block.claims.codes
        is_disputed = clusters.sum(codes != clusters.common(codes)[clusters.of]) > 0
        is_alone = np.ones(len(block.claims.values), bool)
        is_alone[codes[is_disputed[clusters.of]]] = False
        return is_alone

    def _read_by_source(
        self, batch: Batch, block: _Block, parsed: ParsedValues
    ) -> Iterator[tuple[Indices, ParsedValues]]:
        """Yield the claims whose source gives their value another meaning, with that meaning."""
        (name, usual_kind, claimed, column), domain = block, self.domain(block.name)
        is_learned = domain.source_kinds or domain.source_placeholders or domain.conventions
        if not (is_learned or self._config.has_locales or self._config.has_scales):
            return
        alike = defaultdict(list)
        for code, source in enumerate(batch.sources.values):
            kind = self._kind_of(source, domain, usual_kind)
            convention = replace(self.convention(name, source), loss=None)
            alike[kind, domain.source_placeholders.get(source, ()), convention].append(code)
        alike.pop((usual_kind, (), USUAL), None)
        for (kind, placeholders, convention), sources in alike.items():
            claims = is_in(batch.sources.codes[claimed], sources).nonzero()[0]
            used, places = factorize(column.codes[claims])
            usual = parsed[used]
            meant = self.parse(
                name,
                [column.values[code] for code in used.tolist()],
                kind,
                placeholders,
                convention,
            )
            differs = (meant["identity"] != usual["identity"]) | (is_real(meant) != is_real(usual))
            if differs.any():
                yield claims[differs[places]], meant[places[differs[places]]]


def _only_valid(claims: ParsedClaims, attribute: int, valid: Validity, kind: Kind) -> ParsedClaims:
    """Drop one attribute's claims that fail its `valid` check."""
    kept = claims.attribute != attribute
    used, places = factorize(claims.codes[~kept])
    values = [claims.values[code] for code in claims.origins[used].tolist()]
    kept[~kept] = is_valid(values, claims.parsed[used], valid, kind)[places]
    return claims._replace(
        attribute=claims.attribute[kept], rows=claims.rows[kept], codes=claims.codes[kept]
    )


_UNKNOWN = Domain()
