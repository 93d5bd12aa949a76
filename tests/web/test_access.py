import shutil
import time

import pytest

from stream_fusion.core.errors import FusionError
from stream_fusion.settings.models import ServeSettings
from stream_fusion.web.access import Access
from stream_fusion.web.sessions import SESSION_SECONDS, Sessions

SECRET = "a-token-that-is-long-enough"
PROXY = {"proxy_header": "X-User", "proxy_addresses": "10.0.4.0/24"}


@pytest.fixture
def access(tmp_path):
    def make(users=None, **settings):
        (path := tmp_path / "users.toml").write_text(users or "")
        sessions = Sessions(tmp_path / "sessions")
        return Access(ServeSettings(users=users and str(path), **settings), sessions)

    return make


def test_a_token_is_made_only_if_there_is_no_other_way_in(access):
    first, second = access(), access()
    assert first.by_token(first.made_token).is_steward
    assert first.by_token(second.made_token) is first.by_token("") is None
    assert access(token=SECRET).made_token is access(**PROXY).made_token is None


def test_a_session_lasts_until_it_expires_or_its_token_goes(access, monkeypatch):
    users = f'[first]\nrole = "reader"\ntoken = "{SECRET}"'
    session = access(users).open_session(SECRET)
    assert SECRET not in session
    assert access(users).by_session(session)[:2] == ("first", "reader")
    assert access(users.replace("long", "changed")).by_session(session) is None
    for changed in f"9{session}", session[:-1], "", ".", "é":
        assert access(users).by_session(changed) is None
    monkeypatch.setattr(time, "time", lambda now=time.time(): now + SESSION_SECONDS + 1)  # noqa: B008
    assert access(users).by_session(session) is None


def test_only_the_proxy_names_users_and_those_not_listed_only_read(access):
    behind = access('["First@example.com"]\nrole = "steward"', **PROXY)
    assert behind.by_proxy("10.0.4.7", ["first@example.com"]).is_steward
    assert behind.by_proxy("10.0.4.7", ["second"])[:2] == ("second", "reader")
    for peer, names in ("10.0.5.7", ["a"]), ("10.0.4.7", ["a", "b"]), ("10.0.4.7", [" "]):
        assert behind.by_proxy(peer, names) is None


@pytest.mark.parametrize(
    ("users", "settings", "cause"),
    [
        (f'[a]\nrole = "steward"\ntoken = {SECRET}', {}, "line 3"),
        (f'[a]\nrole = "{SECRET}"', {}, "entry 1"),
        (f'a = "{SECRET}"', {}, "entry 1"),
        ('[a]\nrole = "steward"\ntoken = "short"', {}, "16 or more"),
        ('[a]\nrole = "steward"', {}, "nobody has a token"),
        (f'[a]\nrole = "reader"\ntoken = "{SECRET}"', {"token": SECRET}, "same token"),
        (None, {"proxy_header": "X-User"}, "go together"),
        (None, PROXY | {"proxy_addresses": "0.0.0.0/0"}, "anyone could"),
        (None, PROXY | {"proxy_addresses": "proxy"}, "Write it like"),
    ],
)
def test_unsafe_settings_are_refused_without_quoting_a_token(access, users, settings, cause):
    with pytest.raises(FusionError, match=cause) as refusal:
        access(users, **settings)
    assert SECRET not in str(refusal.value)


def test_a_session_that_has_ended_stays_ended(access, tmp_path):
    ended, other = (access(token=SECRET).open_session(SECRET) for _ in range(2))
    access(token=SECRET).end_session(ended)
    assert access(token=SECRET).by_session(ended) is None
    assert access(token=SECRET).by_session(other)
    shutil.rmtree(tmp_path / "sessions")
    assert access(token=SECRET).by_session(ended) is None
