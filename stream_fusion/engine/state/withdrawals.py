"""These functions say which extractions a withdrawal is about, for files and tables alike."""

from hashlib import blake2b

from msgspec.structs import replace

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state.forwards import StoredWithdrawal
from stream_fusion.facts.claims import Extraction, relation_key
from stream_fusion.fusion.changes import Withdrawal
from stream_fusion.values.folding import caseless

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


def scope_of(about: Withdrawal | Extraction) -> tuple[str | None, ...]:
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


def covers(withdrawal: StoredWithdrawal, scope: tuple[str | None, ...]) -> bool:
    """Return whether the withdrawal is about an extraction from its document with this scope."""
    return all(own in (None, other) for own, other in zip(withdrawal.scope, scope, strict=True))
