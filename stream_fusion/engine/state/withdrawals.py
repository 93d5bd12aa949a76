"""These functions say which extractions a withdrawal is about, for files and tables alike."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import product

from msgspec.structs import replace

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state.forwards import StoredWithdrawal
from stream_fusion.facts.claims import Extraction, relation_key
from stream_fusion.fusion.changes import Withdrawal
from stream_fusion.values.folding import caseless

Scope = tuple[str | None, ...]
ByScope = dict[Scope, list[StoredWithdrawal]]  # The withdrawals of one document.

SUBJECT = 1  # Its place in a scope.


def digest(content: object) -> str:
    """Return the digest that stands for a text in a stored withdrawal or a key."""
    return blake2b(encode(content), digest_size=12).hexdigest()


def stored_form(withdrawal: Withdrawal) -> StoredWithdrawal:
    """Return a withdrawal without its texts, which must not outlive the facts that it retracts."""
    doc, scope = digest(withdrawal.doc), scope_of(withdrawal)
    return StoredWithdrawal(withdrawal.stamp, doc, scope, not withdrawal.is_replacing)


def as_matched(withdrawal: StoredWithdrawal) -> StoredWithdrawal:
    return replace(withdrawal, is_unmatched=False)


def scope_of(about: Withdrawal | Extraction) -> Scope:
    """Return a digest of each field that a withdrawal may name, or None where it is not set."""
    via = about.via
    fields = (
        about.extractor,
        about.subject,
        about.relation and relation_key(about.relation),
        about.object and caseless(about.object),
        via and (via.subject, relation_key(via.relation), caseless(via.object)),
    )
    return tuple(None if field is None else digest(field) for field in fields)


def scopes_covering(extraction: Extraction) -> Iterator[Scope]:
    """Yield each scope with which a withdrawal of its document is about this extraction.

    There are at most 16, while a large document may have a withdrawal for each of its facts.
    """
    extractor, *fields = scope_of(extraction)
    return product([extractor], *(dict.fromkeys([None, field]) for field in fields))


def by_scope(withdrawals: Iterable[StoredWithdrawal]) -> ByScope:
    """Group one document's withdrawals by their scopes."""
    grouped: ByScope = {}
    for withdrawal in withdrawals:
        grouped.setdefault(withdrawal.scope, []).append(withdrawal)
    return grouped
