"""A message that kills a worker does so once, in whichever stage its fault lies."""

import json
from contextlib import nullcontext

import pytest

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.locations import locator
from stream_fusion.engine.state.isolation import TrialFailed
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.stream import intake
from tests.support.driver_faults import Crash
from tests.support.stream import Stream


class Sandbox:
    """The work that the loop tries has no effect, so this one need not fork."""

    time_limit, trials, staying_alive = 30, 0, nullcontext

    def run(self, work, is_one_item):
        self.trials += 1
        try:
            work()
        except (Crash, Exception):
            raise TrialFailed("crashed") from None


def kill_on(monkeypatch, owner, name, is_poison=lambda text: "poison" in text, error=Crash):
    real = getattr(owner, name)

    def call(*arguments, **options):
        if is_poison(repr(arguments)):
            raise error
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, call)


def deaths_until_at_rest(stream):
    for deaths in range(5):
        try:
            stream.rerun()
            return deaths
        except (Crash, KeyError):
            stream.workers[0].restart(stream.topology)
            stream.rebalance()
    return "a crash loop"


def send(stream, cluster_id, record_id, **values):
    stream.produce(
        "records", encode({"cluster_id": cluster_id, "record_id": record_id, "values": values})
    )


def letters(stream):
    return [json.loads(message.value) for message in stream.messages(stream.topics.dead_letters)]


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (intake, "load_items", Crash),
        (locator, "apply_record_change", Crash),
        (locator, "apply_record_change", KeyError),
        (Fuser, "fuse", Crash),
    ],
)
@pytest.mark.parametrize("sandbox", [Sandbox(), None], ids=["tried", "untried"])
def test_a_record_that_kills_becomes_a_dead_letter(monkeypatch, owner, name, error, sandbox):
    stream = Stream(sandbox=sandbox)
    kill_on(monkeypatch, owner, name, error=error)
    for number in range(20):
        send(stream, f"c{number % 10}", number, x="poison" if number in (7, 12) else "fine")
    if not sandbox:
        assert deaths_until_at_rest(stream) == "a crash loop"
        return
    assert deaths_until_at_rest(stream) == 1
    assert stream.values() == {f"c{number}": {"x": "fine"} for number in range(10)}
    found = [(letter["reason"], letter["offset"]) for letter in letters(stream)]
    assert sorted(found) == [("engine_error", 7), ("engine_error", 12)]
    assert all("poison" in letter["value"] for letter in letters(stream))


def test_of_two_records_that_kill_only_together_one_is_refused(monkeypatch):
    stream = Stream(sandbox=Sandbox())
    kill_on(monkeypatch, Fuser, "fuse", lambda text: "left" in text and "right" in text)
    send(stream, "a", 1, x="left"), send(stream, "a", 2, x="right")
    assert deaths_until_at_rest(stream) == 1
    (refused,) = (json.loads(letter["value"])["values"]["x"] for letter in letters(stream))
    assert {refused, stream.values()["a"]["x"]} == {"left", "right"}


def test_a_delete_is_applied_even_if_what_it_leaves_kills(monkeypatch):
    stream = Stream(sandbox=Sandbox())
    send(stream, "a", 1, x="poison"), send(stream, "a", 2, y="secret")
    stream.settle()
    kill_on(monkeypatch, Fuser, "fuse")
    stream.produce("records", b'{"record_id": 2, "deleted": true}')
    assert (deaths_until_at_rest(stream), stream.values()) == (1, {})
    assert b"secret" not in stream.stored()


@pytest.mark.parametrize("phase", ["votes", "decide"])
def test_a_fact_that_kills_a_rerun_leaves_the_buffer(monkeypatch, phase):
    stream = Stream(sandbox=Sandbox())
    kill_on(monkeypatch, FactFuser, phase)
    fact = {"extractor": "e", "subject": "a", "relation": "in"}
    stream.produce("facts", encode([fact | {"object": name} for name in ("Oslo", "poison")]))
    assert deaths_until_at_rest(stream) == 1
    assert [json.loads(letter["value"])["object"] for letter in letters(stream)] == ["poison"]
    stream.produce("facts", encode(fact | {"object": "Oslo", "correct": True}))
    assert deaths_until_at_rest(stream) == 0
    assert [each["object"] for each in stream.fused()["a"]["facts"]["in"]] == ["Oslo"]


def test_a_batch_that_took_too_long_is_given_up_and_tried(monkeypatch):
    def fuse(fuser, entities, real=Fuser.fuse):
        if "slow" in repr(entities):
            if stream.sandbox.trials:
                raise Crash  # The sandbox would end it.
            stream.clock.now += 36
        return real(fuser, entities)

    stream = Stream(sandbox=Sandbox())
    monkeypatch.setattr(Fuser, "fuse", fuse)
    send(stream, "a", 1, x="slow"), send(stream, "b", 2, x="quick")
    stream.settle()
    assert (stream.values(), len(letters(stream))) == ({"b": {"x": "quick"}}, 1)


def test_only_what_was_unread_at_a_takeover_is_tried():
    stream = Stream(sandbox=Sandbox())
    send(stream, "a", 1, x=1)
    stream.rebalance()
    stream.settle()
    assert (trials := stream.sandbox.trials) == 3  # One for each stage.
    send(stream, "b", 2, x=2)
    stream.settle()
    assert (stream.sandbox.trials, len(stream.values())) == (trials, 2)
