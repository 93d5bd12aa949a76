"""Gives a refused form back to its steward, so that nothing typed is lost."""

from typing import NamedTuple
from urllib.parse import parse_qsl

from fastapi import Request

from stream_fusion.web.guard import DECISIONS


class Draft(NamedTuple):
    """Holds a decision's form as it was sent."""

    address: str
    fields: list[tuple[str, str]]  # A name may come more than once.
    is_typed: bool  # The steward chose to type a value.
    can_resend: bool  # Sending it again, perhaps with another value, may succeed.
    may_be_saved: bool


def draft_of(request: Request, status: int, may_be_saved: bool = False) -> Draft | None:
    """Return the decision that this request sent and that failed, or None if it sent none."""
    body, path = getattr(request.state, "body", b""), request.scope["path"]
    if not (body and path.startswith(DECISIONS)):
        return None
    fields = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    is_typed = any(name == "other" and text for name, text in fields) or ("choice", "") in fields
    can_resend = status in (401, 500, 503) or (status == 422 and is_typed)
    address = f"{path}?{request.scope['query_string'].decode('latin-1')}"
    return Draft(address, fields, is_typed, can_resend, may_be_saved or status == 500)
