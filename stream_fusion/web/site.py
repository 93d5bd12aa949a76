"""Provides the server's shared objects and the current user to the routes, as dependencies."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from stream_fusion.stream.topology import Topics
from stream_fusion.web.access import Access, User
from stream_fusion.web.entity_view import Explainer
from stream_fusion.web.follower import Follower
from stream_fusion.web.index.database import Database
from stream_fusion.web.outbox import Outbox
from stream_fusion.web.review_queue import Leases
from stream_fusion.web.served_models import ServedModels


@dataclass(frozen=True)
class Site:
    """Holds the objects that all requests share."""

    topics: Topics
    index: Database
    follower: Follower
    outbox: Outbox
    models: ServedModels
    access: Access
    retention: float
    leases: Leases = field(default_factory=Leases)

    @property
    def explainer(self) -> Explainer:
        """Return the explainer that has the service's current models and holds."""
        return self.models.explainer


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def wait_for_erasures(request: Request) -> None:
    """Keep a request from reading an index that may still have erased data."""
    if request.method == "GET" and request.scope["path"] != "/api/status":
        request.app.state.site.follower.wait_for_erasures()


async def _user(request: Request) -> User:
    user: User = request.state.user
    return user


ThisSite = Annotated[Site, Depends(_site)]
ThisUser = Annotated[User, Depends(_user)]
