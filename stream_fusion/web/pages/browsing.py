"""Serves the read-only lists: search and sources."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from stream_fusion.core.limits import NAME_LENGTH
from stream_fusion.core.names import KnownNames
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.records.holds import Hold
from stream_fusion.web.index import (
    entities,
    health,
    identity,
    search,
)
from stream_fusion.web.index.database import Db, get_metadata
from stream_fusion.web.index.paging import Page
from stream_fusion.web.pages.exports import Suffix, all_items, download
from stream_fusion.web.pages.rendering import render
from stream_fusion.web.site import ThisSite
from stream_fusion.web.sources_view import (
    MOST_DAYS,
    SOURCES_SHOWN,
    SourcesView,
    health_of,
    view_sources,
)

router = APIRouter()

Name = Annotated[str, Query(max_length=NAME_LENGTH)]

_ROWS = 25
_COLUMNS = 8


@router.get("/")
def search_page(request: Request, site: ThisSite, q: Name = "", after: str = "") -> Response:
    """Show the entities that match a query, or the newest ones if it is empty."""
    with site.index.reading() as db:
        found = search.Search(db, q)
        if q.strip():
            hits = found.page(_ROWS, after)
            records = (entities.fused(db, hit.cluster_id) for hit in hits.items)
            page = Page(list(filter(None, records)), hits.next)
        else:
            page = entities.newest(db, _ROWS, after)
        details = {
            "total": get_metadata(db, "entities"),
            "found": found.count(),
            "most_found": search.MOST_COUNTED,
            "waiting": identity.unclustered_sources(db, q.strip()),
        }
    titles = dict.fromkeys(filter(None, map(site.explainer.title_attribute, page.items)))
    columns = [*titles, *(name for name in _columns(q, page.items) if name not in titles)]
    return render(request, "search.html", details | {"q": q, "page": page, "columns": columns})


@router.get("/search.{suffix}")
def search_export(site: ThisSite, suffix: Suffix, q: Name = "") -> Response:
    """Download the fused values of all matching entities, or of all entities without a query."""

    def matches(db: Db, limit: int, after: str) -> Page[search.Hit]:
        if not q.strip():
            return search.all_hits(db, limit, after)
        return search.Search(db, q).page(limit, after)

    names = sorted({name for hit in all_items(site.index, matches) for name in hit.values})
    rows = ([hit.cluster_id, *map(hit.values.get, names)] for hit in all_items(site.index, matches))
    return download("entities", suffix, ["cluster_id", *names], rows)


@router.get("/sources")
def sources_page(
    request: Request,
    site: ThisSite,
    days: Annotated[int, Query(ge=1, le=MOST_DAYS)] = 1,
    attribute: Name = "",
) -> Response:
    """Show the sources' health in one attribute, and their trust, win rates and habits."""
    explainer = site.explainer
    holds = explainer.fuser.holds
    with site.index.reading() as db:
        view, workers_model = view_sources(db, explainer, days), get_metadata(db, "model")
        attribute = _attribute_to_show(view, attribute, holds)
        sources = [source for source, name in health.series(db) if name == attribute]
        by_source = health_of(db, attribute, sorted(sources[:SOURCES_SHOWN]), view.axis, holds)
    return render(
        request,
        "sources.html",
        {
            "health": by_source,
            "view": view,
            "days": days,
            "attribute": attribute,
            "has_model": bool(explainer.model),
            "is_other": workers_model and explainer.current_id(workers_model) != explainer.fuser.id,
        },
    )


def _attribute_to_show(view: SourcesView, asked: str, holds: tuple[Hold, ...]) -> str:
    """Return the attribute that was asked for, or one with an undecided hold, or the commonest."""
    claims = Counter[str]()
    for (_, name), count in view.wins.items():
        claims[name] += count.claims
    names = [name for name, _ in claims.most_common()]
    if (name := KnownNames(names).usual(asked)) in names:
        return name
    undecided = [hold for hold in holds if hold.is_undecided]
    held = (name for name in names if any(hold.has_attribute(name) for hold in undecided))
    return next(held, names[0] if names else "")


def _columns(query: str, records: list[FusedRecord]) -> list[str]:
    """Choose the attributes to show as columns, preferring those that match the query."""
    names = sorted({name for record in records for name in record.values})
    found = {
        name
        for record in records
        for name, value in record.values.items()
        if len(names) > _COLUMNS and search.matches(query, value)
    }
    return sorted(sorted(names, key=lambda name: name not in found)[:_COLUMNS])
