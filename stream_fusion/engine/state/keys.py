"""This module defines the keys of both tables.

Names are encoded as JSON strings, so that no name is a prefix of another.
"""

from msgspec.json import decode, encode

# The locations table has one key per record, see `location`, and:
LOCATIONS = b"["  # What those keys start with.
WAITING = b"waiting"  # The number of records that are in no cluster.
REPUBLISHING = b"p:crosswalk"  # The next key to put in a new crosswalk topic.
TRUNCATIONS = b"t"  # + source, table and partition of its topic: the last truncate there.
# In the entities table:
VERSIONS = b"h"  # + cluster: its version, and a digest of its last fused record.
PARTS = b"e"  # + cluster + part: see `parts.py`.
TRACKED_OVERRIDES = b"o"  # + the cluster that it named + its id: an override and its reports.
OVERRIDE_LOG = b"l"  # + the cluster that it named + attribute + its place: an override or a lift.
LABEL_LOG = b"b"  # + subject + its claim's digest + its place: a label or its withdrawal.
ERASED = b"z"  # + cluster: its last `FactErasure`, in every partition.
KEPT_OUT = b"k"  # + erased cluster + log time + stamp: the place of a change that it kept out.
CLAIMS = b"f"  # + subject + digest: a claim's contenders. Without a digest: the decisions.
CLAIM_COUNTS = b"n"  # + subject
UNCOUNTED = b"u"  # + subject: its claims have changed since it was counted.
UNDECIDED = b"d"  # + subject: it has been counted since it was decided.
COUNTED = b"v"  # + subject: its votes, as the tally has them.
AGES = b"x"  # + the time of its oldest claim, when counted + subject
DOCUMENTS = b"c"  # + a document's digest + subject: it had a claim from there, when counted.
WITHDRAWALS = b"w"  # + a document's digest + a digest of the scope: in every partition.
WITHDRAWAL_AGES = b"y"  # + a withdrawal's time + its key
TALLY = b"t"  # + a row's name
REFUSION = b"p:model"  # How far the entities have been fused again with a new model.
FACT_PROGRESS = b"p:facts"  # How far the reruns of the consensus have come.
FACTS_ONLY = b"p:facts-only"  # The number of entities that have facts and no record.
# What the keys of some parts start with, after their entity's.
RECORD_PART, ERASURE_PART = b"r", b"x"
ERASED_ID_PART, DELETED_RECORD_PART = b"y", b"d"
INHERITANCE_PART, PLACEMENT_PART = b"i", b"p"
DATED_OVERRIDE_PART, UNDATED_OVERRIDE_PART = b"o", b"u"
# Keys that start with b"!" are the service's own.
END = b"\xff"  # After every key.


def location(source: str, record_id: str) -> bytes:
    """Return a record's key in the locations table."""
    return encode((source, record_id))


def named(space: bytes, name: str) -> bytes:
    """Return the key of a cluster or subject in a key space, which also prefixes its entries."""
    return space + encode(name) + b"\0"


def is_claim(key: bytes) -> bool:
    """Return whether the key is that of a claim, and not of its subject's decisions."""
    return key.startswith(CLAIMS) and key.index(0) < len(key) - 1


def is_part(key: bytes, *kinds: bytes) -> bool:
    """Return whether the key is that of an entity's part of one of these kinds."""
    return key.startswith(PARTS) and key.startswith(kinds, key.index(0) + 1)


def by_age(time: int, index: bytes = AGES) -> bytes:
    """Return the key prefix for a time in an index of ages. Prefixes sort as their times do."""
    return b"%b%016x" % (index, max(time + 2**63, 0))


def name_in(key: bytes) -> str:
    """Return the cluster or subject in a key made by `named`.

    >>> name_in(named(CLAIMS, "c\\0") + b"rest")
    'c\\x00'
    """
    return decode(key[key.index(b'"') : key.index(0)], type=str)
