"""A steward's join also takes the records that arrive under the joined id later.

The id's entity sends each of them a `Redirect`, and keeps a copy, so that it can call them back
when the join is lifted. Until a record has left, the entity stores it but does not show it.
"""

from msgspec.structs import replace

from stream_fusion.engine.entities.part_edits import PartEdits
from stream_fusion.engine.state.forwards import Redirect
from stream_fusion.engine.state.parts import is_redirecting, joined_to


def redirect_records(parts: PartEdits) -> None:
    """Send the redirects that bring the entity's records in line with its join, or its lift.

    An erasure suspends the join, but calls no record back, since that would reopen the id.
    """
    into = joined_to(parts.current.values())
    due = [replace(sent, into=into) for sent in parts.all(Redirect) if sent.into != into]
    if is_redirecting(parts.current.values()):
        known = {(sent.source, sent.record_id) for sent in parts.all(Redirect)}
        arrived = (record for record in parts.members() if record not in known)
        due += (Redirect(*record, parts.cluster_id, into) for record in arrived)
    for redirect in due:
        parts.put(redirect, is_kept=into is not None)
    parts.forwards += due
