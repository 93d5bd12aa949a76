"""Parses claims by their kind and locale, and flags placeholders and invalid values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_fusion.core.config import AttributeConfig, Config
from stream_fusion.core.group_index import Indices
from stream_fusion.records.batch import NO_CLAIM, Batch, Column
from stream_fusion.records.cells import Cells
from stream_fusion.records.constraints import Constraint, parse_constraints
from stream_fusion.records.names import name_key
from stream_fusion.records.real_changes import Timeline, discount_outdated_claims
from stream_fusion.records.validity import breaks, is_listed, is_valid
from stream_fusion.values.kinds import KINDS
from stream_fusion.values.locales import localized
from stream_fusion.values.meaning import Kind, Value
from stream_fusion.values.parsed import ParsedValues, ValueParser, is_real


class Domain(Struct, frozen=True, omit_defaults=True):
    """A domain is what training learned about an attribute's values. It holds them as hashes."""

    kind: Kind = Kind()
    source_kinds: dict[str, Kind] = {}  # For the sources that have another locale.
    placeholders: tuple[int, ...] = ()
    source_placeholders: dict[str, tuple[int, ...]] = {}
    accepted: tuple[int, ...] = ()  # They look invalid or like placeholders, but proved real.
    checks_kind: bool = True  # A value that is not of the kind loses.
    # For each of `WAYS`: the chance that the latest value is right.
    change_chances: tuple[float, ...] = ()


class ClaimReader:
    """Reads claims by their learned domain and by the config, which outranks it."""

    def __init__(
        self, domains: Mapping[str, Domain], config: Config, parser: ValueParser | None = None
    ) -> None:
        self.domains, self._parser = domains, parser or ValueParser()
        self._config = config
        self._has_locales = any(source.locale for source in config.sources.values())
        self._limits: dict[str, list[Constraint]] = defaultdict(list)
        for constraint in parse_constraints(config.constraints):
            if attribute := constraint.sole_attribute:
                self._limits[name_key(attribute)].append(constraint)

    def settings(self, name: str) -> AttributeConfig:
        """Return the attribute's settings in the config, or the defaults."""
        return self._config.attribute(name)

    def domain(self, name: str) -> Domain:
        """Return the attribute's learned domain, with the config's kind and locale applied."""
        domain, settings = self.domains.get(name, _UNKNOWN), self.settings(name)
        kind = KINDS[settings.kind] if settings.kind else domain.kind
        if kind.name != domain.kind.name:
            domain = Domain(kind, change_chances=domain.change_chances)
        elif settings.kind and kind.date_order:
            domain = replace(domain, kind=kind, source_kinds={})
        if settings.locale:
            domain = replace(domain, kind=localized(domain.kind, settings.locale), source_kinds={})
        return domain

    def kind(self, name: str, source: str | None) -> Kind:
        """Return the attribute's kind, in the locale in which this source writes it."""
        domain = self.domain(name)
        return self._kind_of(source, domain, domain.kind) if source else domain.kind

    def _kind_of(self, source: str, domain: Domain, usual: Kind) -> Kind:
        """Return the source's learned kind, or else `usual`, in its configured locale."""
        kind = domain.source_kinds.get(source, usual)
        locale = self._config.source(source).locale
        return localized(kind, locale) if locale else kind

    def parse(
        self,
        name: str,
        values: list[Value],
        kind: Kind | None = None,
        placeholders: Sequence[int] = (),
    ) -> ParsedValues:
        """Parse values of the attribute, and flag the placeholders and invalid values.

        Pass `kind` and `placeholders` to read the values as one source means them.
        """
        domain, settings = self.domain(name), self.settings(name)
        kind = kind or domain.kind
        parsed = self._parser.parse(values, kind)
        parsed["is_invalid"] &= domain.checks_kind
        if domain.accepted:
            is_accepted = np.isin(parsed["identity"], domain.accepted)
            parsed["is_invalid"] &= ~is_accepted
            parsed["is_placeholder"] &= ~is_accepted
        if placeholders := (*domain.placeholders, *placeholders):
            parsed["is_placeholder"] |= np.isin(parsed["identity"], placeholders)
        if settings.real_values:
            is_unnamed = ~is_listed(parsed, self._parser.parse(list(settings.real_values), kind))
            parsed["is_placeholder"] &= is_unnamed
            parsed["is_invalid"] &= is_unnamed
        if settings.placeholders:
            listed = self._parser.parse(list(settings.placeholders), kind)
            parsed["is_placeholder"] |= is_listed(parsed, listed)
        for constraint in self._limits.get(name_key(name), ()):
            parsed["is_invalid"] |= breaks(parsed, constraint, kind)
        return parsed

    def cells(self, batch: Batch, name: str, of_items: bool = False) -> Cells:
        """Parse the attribute's column and group its claims into cells.

        Claims that fail the config's `valid` check are dropped, and outdated claims are
        down-weighted. `of_items` says that the column holds the items of the attribute's lists.
        """
        column = batch.columns.get(name) or Column(np.full(batch.starts[-1], NO_CLAIM), [])
        domain, settings = self.domain(name), self.settings(name)
        kind = (
            replace(domain.kind, name="auto")
            if of_items and domain.kind.name == "list"
            else domain.kind
        )
        parsed, codes = self.parse(name, column.values, kind), column.codes
        origins = np.arange(len(parsed))
        if found := list(self._read_by_source(batch, name, kind, parsed)):
            rows, by_source = map(np.concatenate, zip(*found, strict=True))
            keys = np.stack((codes[rows], by_source["identity"], is_real(by_source)), axis=1)
            _, first, places = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            origins, codes = np.append(origins, codes[rows[first]]), codes.copy()
            codes[rows] = len(parsed) + places
            parsed = np.concatenate((parsed, by_source[first]))
        if settings.valid and of_items == ("union" in settings.rules):
            values = [column.values[code] for code in origins.tolist()]
            allowed = np.append(is_valid(values, parsed, settings.valid, kind), False)
            codes = np.where(allowed[codes], codes, NO_CLAIM)
        cells = Cells.gather(batch, codes, parsed, origins, column.values)
        if domain.change_chances and not of_items:
            return discount_outdated_claims(Timeline.of(cells, batch, name), domain.change_chances)
        return cells

    def _read_by_source(
        self, batch: Batch, name: str, usual_kind: Kind, parsed: ParsedValues
    ) -> Iterator[tuple[Indices, ParsedValues]]:
        """Yield the rows whose source gives their value another meaning, with that meaning."""
        column, domain = batch.columns.get(name), self.domain(name)
        if not column or not (
            domain.source_kinds or domain.source_placeholders or self._has_locales
        ):
            return
        alike = defaultdict(list)
        for code, source in enumerate(batch.sources.values):
            kind = self._kind_of(source, domain, usual_kind)
            alike[kind, domain.source_placeholders.get(source, ())].append(code)
        alike.pop((usual_kind, ()), None)
        for (kind, placeholders), sources in alike.items():
            rows = np.flatnonzero(
                np.isin(batch.sources.codes, sources) & (column.codes != NO_CLAIM)
            )
            used, places = np.unique(column.codes[rows], return_inverse=True)
            usual = parsed[used]
            meant = self.parse(
                name, [column.values[code] for code in used.tolist()], kind, placeholders
            )
            differs = (meant["identity"] != usual["identity"]) | (is_real(meant) != is_real(usual))
            if differs.any():
                yield rows[differs[places]], meant[places[differs[places]]]


_UNKNOWN = Domain()
