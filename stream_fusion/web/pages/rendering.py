"""Renders templates to HTML. Jinja escapes everything that they are given."""

from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from stream_fusion.core.json_codec import as_text, encode
from stream_fusion.formats.files.fact_sheet import cited
from stream_fusion.values.meaning import CLEARED
from stream_fusion.web import wording
from stream_fusion.web.guard import cookie_name
from stream_fusion.web.index import review, search
from stream_fusion.web.site import Site

_FOLDER = Path(__file__).parents[1]

ASSETS = {path.name: path.read_bytes() for path in sorted((_FOLDER / "static").iterdir())}
# The sign-in page has the style in itself, since nothing else is served without a token.
STYLE_HASH = f"sha256-{b64encode(sha256(ASSETS['style.css']).digest()).decode()}"
REVIEW_THRESHOLD = 0.9  # By default, the pages list cells and facts below this confidence.
MOST_COUNTED = 1000
_LATE_SECONDS = 5


def url(path: str, **parameters: object) -> str:
    """Return a path with a query string, leaving out parameters that are None or empty."""
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def render(
    request: Request,
    template: str,
    details: Mapping[str, Any],
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Render a template with `details`, and with the variables that every page's header needs."""
    site: Site = request.app.state.site
    frame: dict[str, Any] = {"path": request.scope["path"], "user": None}
    if status not in (401, 500) and (user := getattr(request.state, "user", None)):
        frame |= {"user": user, "service": site.topics.name, "freshness": freshness(site)}
        frame["has_session"] = cookie_name(request) in request.cookies
        frame["is_current"] = site.follower.has_caught_up and site.follower.is_kafka_reachable()
        frame["hold_count"] = sum(hold.is_undecided for hold in site.explainer.fuser.holds)
        with site.index.reading() as db:
            frame["review_count"] = review.count(
                db, review.Filter(below=REVIEW_THRESHOLD), MOST_COUNTED
            )
    return HTMLResponse(
        _templates.get_template(template).render(**frame, **details), status, headers
    )


def freshness(site: Site) -> dict[str, str]:
    """Return the level and the text of the badge that shows how far the index is behind Kafka."""
    follower = site.follower
    behind = wording.duration(follower.lag_seconds)
    if not follower.is_kafka_reachable():
        return {"level": "bad", "text": f"No answer from Kafka: {behind} behind"}
    if not follower.has_caught_up:
        return {"level": "warn", "text": f"Indexing: {follower.lag_messages:,} to go"}
    if follower.lag_seconds > _LATE_SECONDS:
        return {"level": "warn", "text": f"{behind} behind"}
    return {"level": "good", "text": "Up to date"}


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "url": url,
    "words": wording,
    "cited": cited,
    "cleared": CLEARED,
    "matches": search.matches,
    "style": ASSETS["style.css"].decode(),
    "edition": sha256(b"".join(ASSETS.values())).hexdigest()[:8],
    "most_counted": MOST_COUNTED,
    "review_threshold": REVIEW_THRESHOLD,
}
_templates.filters |= {
    "text": as_text,
    "json": lambda value: encode(value).decode(),
    "printable": wording.visible_controls,
    "percent": wording.percent,
    "number": "{:,}".format,
}
