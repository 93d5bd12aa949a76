"""The protocol of the rerun: exact under any schedule, and as cheap as the change is small."""

from itertools import count
from random import Random

import pytest
from msgspec.structs import replace

from stream_fusion.core.json_codec import decode, encode
from stream_fusion.engine.facts import rerun
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.latest import live_claims
from stream_fusion.facts.claims import Triple
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.fusion.accepted import accepted_by_subject
from stream_fusion.fusion.batching import batch_of
from stream_fusion.fusion.changes import FactChange, LabelChange, Stamp, Withdrawal
from stream_fusion.stream.ports import Partition
from tests.support.driver_faults import Faults
from tests.support.fact_claims import METHODS, config, generated, said, setup_of
from tests.support.stream import Stream
from tests.support.verifier import same_facts

_clock = count(1)


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(rerun, "CHUNK", 60)
    monkeypatch.setattr(rerun, "LEAST_SWEEP", 30)


def change(claim, deleted=False):
    time = next(_clock)
    sort = LabelChange if hasattr(claim, "correct") else FactChange
    return sort(Stamp(time, 0, time, 0, "t"), claim, deleted)


def withdrawal(extraction):
    time = next(_clock)
    return Withdrawal(Stamp(time, 0, time, 0, "t"), extraction.extractor, extraction.doc or "none")


def stream_of(method, partitions=3, workers=1):
    model, settings = setup_of(method)
    return Stream(None, settings, model, partitions, workers)


def assert_exact(stream, changes):
    """Returns the verdicts of a run over files."""
    fuser = stream.topology.fact_fuser
    verdicts = fuser.fuse(*live_claims(changes))
    accepted = accepted_by_subject(verdicts, (), fuser.schema)
    fused = stream.topology.fuser.fuse_batch(batch_of({}), (), accepted)
    expected = decode(encode({name: record.facts for name, record in fused.items()}))
    actual = {name: fused["facts"] for name, fused in stream.fused().items()}
    assert actual.keys() == expected.keys()
    assert [name for name in actual if not same_facts(actual[name], expected[name])] == []
    assert stream.rejections == []
    return verdicts


def mixed_claims(random):
    """Late in the list, one extractor turns wild and another comes, so old verdicts must change."""
    extractions, labels = generated(30, extractors=7)
    respelled = [replace(each, object=f"{each.object}.") for each in extractions[::15]]
    second = [
        replace(each, subject=f"c{n % 7}", via=Triple(each.subject, each.relation, each.object))
        for n, each in enumerate(extractions[:200:3])
    ]
    early = [*extractions, *respelled, *second, *labels[::10]]
    wild = [said("e1", f"o{n}", 0.99, f"w{n % 20}", "makes") for n in range(200)]
    new = [said("new", "5 W", subject=f"c{n}", relation="watts") for n in range(10)]
    return [*random.sample(early, len(early)), *wild, *new]


@pytest.mark.parametrize(
    ("seed", "method"), list(enumerate([*METHODS, *METHODS, *METHODS[:1] * 4]))
)
def test_any_schedule_ends_equal_to_the_file(seed, method):
    """Workers interleave, crash, swap partitions and change their model."""
    random, stream = Random(seed), stream_of(method, partitions=4, workers=2)
    pending, sent = mixed_claims(random)[::-1], []
    other = stream.topology_of(None, config(single_valued=("makes",)), None)
    faults = Faults(stream, random, rate=0.001)

    def assign(topologies):
        for worker in stream.workers:
            worker.restart(random.choice(topologies))
        faults.rebalance()

    while pending:
        roll = random.random()
        if roll < 0.12:
            batch = [change(pending.pop()) for _ in range(min(len(pending), random.randint(1, 50)))]
            extractions = [each.extraction for each in sent if isinstance(each, FactChange)]
            batch += [change(each, True) for each in random.sample(extractions, len(sent) // 400)]
            batch += [withdrawal(each) for each in random.sample(extractions, len(sent) // 500)]
            sent += batch
            stream.produce_changes(batch)
        elif roll < 0.13:
            assign([stream.topology] * 3 + [other])
        elif roll < 0.14:
            stream.kafka.logs[Partition(stream.topics.tallies, 0)].compact()
        elif roll < 0.15 and seed % 2 and sent:
            stream.cutoff = sent[len(sent) // 8].stamp.time
        elif roll < 0.3:
            stream.start_rerun(random.choice(stream.workers))
        else:
            for _ in range(random.randint(1, 3)):
                faults.turn()
    faults.end()
    assign([stream.topology])
    stream.rebalance()
    stream.rerun()
    reports = stream.rerun_once()
    verdicts = assert_exact(stream, [c for c in sent if c.stamp.time >= (stream.cutoff or 0)])
    assert sum(report.buffered for report in reports) == len(verdicts)
    decisions = [s for buffer in stream.buffers() for s in buffer.read(b"", keys.END, 10**6)[0]]
    assert sum(report.accepted for report in reports) == sum(each.accepted for each in decisions)


@pytest.fixture
def read(monkeypatch):
    """The extractions that have been counted or decided."""
    return spy_on(monkeypatch, "votes", "decide")


def spy_on(monkeypatch, *methods):
    seen = []

    def spying(real):
        def spy(fuser, extractions, *more, **named):
            seen.extend(extractions)
            return real(fuser, extractions, *more, **named)

        return spy

    for name in methods:
        monkeypatch.setattr(FactFuser, name, spying(getattr(FactFuser, name)))
    return seen


def loaded(subjects, partitions=2, workers=1):
    changes = list(map(change, generated(subjects)[0]))
    stream = stream_of("no model", partitions, workers).send(*changes)
    stream.rerun()
    return stream, changes


def agreed(subject):
    return [change(said(name, "Oslo", subject=subject)) for name in ("e1", "e2", "e3")]


def test_a_trickle_reads_no_more_of_a_large_buffer_and_shows_after_one_rerun(read):
    costs = []
    for subjects in 20, 200:
        stream, changes = loaded(subjects)
        read.clear()
        for number in range(8):
            changes += (batch := agreed(f"new{number}"))
            stream.send(*batch).rerun_once()
            assert f"new{number}" in stream.fused()
        costs.append(len(read))
        stream.rerun()
        assert_exact(stream, changes)
    assert costs[1] < 1.2 * costs[0]


def test_a_change_that_leaves_the_consensus_reads_only_its_subject(read):
    stream, changes = loaded(20)
    read.clear()
    stream.send(change(replace(changes[0].extraction, doc="another"))).rerun()
    assert {each.subject for each in read} == {"c0"}
    read.clear()
    stream.send(*changes)
    assert (stream.rerun(), read) == (False, [])


def test_expiry_reads_only_the_subjects_that_it_changes(monkeypatch):
    stream, changes = loaded(20)
    counted = spy_on(monkeypatch, "votes")
    stream.cutoff = changes[3].stamp.time
    stream.rerun_once()
    assert {each.subject for each in counted} == {"c0"}


def test_a_restart_reads_nothing_again(read):
    stream, _ = loaded(20)
    read.clear()
    stream.workers[0].restart(stream.topology)
    stream.rebalance()
    assert (stream.rerun(), read) == (False, [])


def test_at_rest_the_sweep_doubles_until_every_verdict_is_exact():
    stream, changes = loaded(100, partitions=1)
    before = stream.fused()
    labels = [replace(each, correct=not each.correct) for each in generated(100)[1][:40]]
    changes += (batch := [change(said("e1", f"o{n}", 1, "wild", "makes")) for n in range(20)])
    changes += (wrong := list(map(change, labels)))
    reports = stream.send(*batch, *wrong).rerun_once()
    while reports[-1].undecided:
        reports += stream.rerun_once()
    assert 3 <= len(reports) <= 6
    assert_exact(stream, changes)
    assert stream.fused() != before


def test_under_endless_change_every_subject_has_its_turn(read):
    stream, _ = loaded(20, partitions=1)
    read.clear()
    for number in range(20):
        stream.send(change(said(f"new{number}", "x", subject="busy"))).rerun_once()
    assert len({each.subject for each in read}) == 21


def test_a_long_sweep_gives_way_to_the_next_rerun():
    stream, _ = loaded(100, partitions=1)
    stream.send(change(said("new", "x")))
    for _ in range(4):
        stream.rerun_once()
    (worker,) = stream.workers
    worker.reports.clear()
    stream.start_rerun(worker)
    worker.turn()
    stream.produce_changes(agreed("urgent"))
    stream.start_rerun(worker)
    worker.turn()
    worker.turn()
    assert [report.undecided for report in worker.reports] == [1]
    for _ in range(4):
        worker.turn()
    assert "urgent" in stream.fused()


def test_no_verdict_comes_from_the_tallies_of_two_models():
    stream, _ = loaded(10, workers=2)
    model, settings = setup_of("consensus")
    stream.workers[1].restart(stream.topology_of(None, settings, model))
    stream.rebalance()
    stream.send(*(each for number in range(8) for each in agreed(f"new{number}")))
    assert (stream.rerun_once(), len(stream.fused())) == ([None, None], 10)
    stream.restart(None, settings, model)
    stream.rerun()
    assert len(stream.fused()) == 18


def test_once_all_has_expired_nothing_is_left():
    stream, _ = loaded(10)
    stream.cutoff = next(_clock)
    stream.rerun()
    assert stream.fused() == {}
    spaces = {key[:1] for store in stream.stores("entities") for key in store.entries}
    assert spaces == {keys.VERSIONS, b"p", b"!"}


def test_a_subject_that_fails_is_reported_and_the_others_are_decided(monkeypatch):
    real = FactFuser.votes

    def votes(fuser, extractions, labels, recorded):
        assert all(each.subject != "bad" for each in extractions)
        return real(fuser, extractions, labels, recorded)

    monkeypatch.setattr(FactFuser, "votes", votes)
    stream = stream_of("no model", partitions=1).send(*agreed("bad"), *agreed("good"))
    stream.rerun()
    assert [(each.what, each.reason) for each in stream.rejections] == [("bad", "engine_error")]
    assert "good" in stream.fused()
