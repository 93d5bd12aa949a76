"""The protocol of the rerun: exact under any schedule, and as cheap as the change is small."""

from itertools import count
from random import Random

import pytest
from msgspec.structs import replace

from stream_fusion.engine import keys, rerun
from stream_fusion.engine.latest import live_claims
from stream_fusion.engine.rerun import KEEP_ALL, Commit, Report
from stream_fusion.facts.claims import Triple
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.fusion.accepted import accepted_by_subject
from stream_fusion.fusion.changes import FactChange, LabelChange, Stamp
from stream_fusion.json_codec import decode, encode
from tests.engine.stream import Stream, Worker
from tests.facts.claims import METHODS, config, fuser_of, generated, said, setup_of
from tests.kafka.verifier import same_facts

_clock = count(1)


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(rerun, "CHUNK", 60)
    monkeypatch.setattr(rerun, "LEAST_SWEEP", 30)


def change(claim, deleted=False):
    time = next(_clock)
    sort = LabelChange if hasattr(claim, "correct") else FactChange
    return sort(Stamp(time, 0, time, 0, "t"), claim, deleted)


def stream_of(method, partitions=3):
    model, settings = setup_of(method)
    return Stream(None, settings, model, partitions)


def assert_exact(stream, changes):
    """Returns the verdicts of a run over files."""
    fuser = stream.fact_fuser
    verdicts = fuser.fuse(*live_claims(changes))
    expected = decode(encode(accepted_by_subject(verdicts, fuser.schema)))
    actual = {name: fused["facts"] for name, fused in stream.fused().items()}
    assert actual.keys() == expected.keys()
    assert [name for name in actual if not same_facts(actual[name], expected[name])] == []
    assert stream.rejections == []
    return verdicts


def compact(stream):
    last = {message[0]: at for at, message in enumerate(stream.tallies) if message}
    kept = set(last.values())
    stream.tallies[:] = [each if at in kept else None for at, each in enumerate(stream.tallies)]


def rest(workers, cutoff=KEEP_ALL):
    """The last reports, once no worker has anything left to do."""
    for _ in range(20):
        reports = [worker.run(cutoff) for worker in workers]
        if all(report and not report.had_work and not report.undecided for report in reports):
            return reports
    raise AssertionError("The reruns did not come to rest.")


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
    """Workers interleave, hear late, restart, swap partitions and change their model."""
    random, stream = Random(seed), stream_of(method, partitions=4)
    pending, sent, cutoff = mixed_claims(random)[::-1], [], KEEP_ALL
    other = FactFuser(None, config(single_valued=("makes",)))

    def assign(fusers):
        order, cut = random.sample(range(4), 4), random.randint(1, 3)
        return [Worker(stream, own, random.choice(fusers)) for own in (order[:cut], order[cut:])]

    workers = assign([stream.fact_fuser])
    while pending:
        roll = random.random()
        if roll < 0.12:
            batch = [change(pending.pop()) for _ in range(min(len(pending), random.randint(1, 50)))]
            extractions = [each.extraction for each in sent if isinstance(each, FactChange)]
            batch += [change(each, True) for each in random.sample(extractions, len(sent) // 400)]
            sent += batch
            stream.send(*batch)
        elif roll < 0.13:
            workers = assign([stream.fact_fuser] * 3 + [other])
        elif roll < 0.14:
            compact(stream)
        elif roll < 0.15 and seed % 2 and sent:
            cutoff = sent[len(sent) // 8].stamp.time
        elif roll < 0.3:
            random.choice(workers).rerun.start(cutoff)
        else:
            worker = random.choice(workers)
            for _ in range(random.randint(1, 3)):
                worker.act(lag=random.choice([0, 0, 0, 5]))
    reports = rest(assign([stream.fact_fuser]), cutoff)
    verdicts = assert_exact(stream, [each for each in sent if each.stamp.time >= cutoff])
    assert sum(report.buffered for report in reports) == len(verdicts)
    decisions = [s for engine in stream.engines for s in engine.facts.read(b"", keys.END, 10**6)[0]]
    assert sum(report.accepted for report in reports) == sum(each.accepted for each in decisions)


@pytest.fixture
def read(monkeypatch):
    """The extractions that have been counted or decided."""
    seen = []

    def spying(real):
        def spy(fuser, extractions, *more, **named):
            seen.extend(extractions)
            return real(fuser, extractions, *more, **named)

        return spy

    for name in "votes", "decide":
        monkeypatch.setattr(FactFuser, name, spying(getattr(FactFuser, name)))
    return seen


def loaded(subjects, partitions=2):
    changes = list(map(change, generated(subjects)[0]))
    stream = stream_of("no model", partitions).send(*changes)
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
            stream.send(*batch).worker.run()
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


def test_expiry_reads_only_the_subjects_that_it_changes(read):
    stream, changes = loaded(20)
    read.clear()
    stream.worker.rerun.start(changes[3].stamp.time)
    while isinstance(stream.worker.act(), Commit):
        pass
    assert {each.subject for each in read} == {"c0"}


def test_a_restart_reads_nothing_again(read):
    stream, _ = loaded(20)
    read.clear()
    report = Worker(stream, range(2)).run()
    assert (report.had_work, read) == (False, [])


def test_at_rest_the_sweep_doubles_until_every_verdict_is_exact():
    stream, changes = loaded(100, partitions=1)
    before = stream.fused()
    labels = [replace(each, correct=not each.correct) for each in generated(100)[1][:40]]
    changes += (batch := [change(said("e1", f"o{n}", 1, "wild", "makes")) for n in range(20)])
    changes += (wrong := list(map(change, labels)))
    reports = [stream.send(*batch, *wrong).worker.run()]
    while reports[-1].undecided:
        reports.append(stream.worker.run())
    assert 3 <= len(reports) <= 6
    assert_exact(stream, changes)
    assert stream.fused() != before


def test_under_endless_change_every_subject_has_its_turn(read):
    stream, _ = loaded(20, partitions=1)
    read.clear()
    for number in range(20):
        stream.send(change(said(f"new{number}", "x", subject="busy"))).worker.run()
    assert len({each.subject for each in read}) == 21


def test_a_long_sweep_gives_way_to_the_next_rerun():
    stream, _ = loaded(100, partitions=1)
    stream.send(change(said("new", "x")))
    for _ in range(4):
        stream.worker.run()
    worker = stream.worker
    worker.rerun.start()
    assert any(isinstance(worker.act(), Commit) for _ in range(10))
    stream.send(*agreed("urgent"))
    worker.rerun.start()
    assert isinstance(worker.act(), Report)
    for _ in range(6):
        worker.act()
    assert "urgent" in stream.fused()


def test_no_verdict_comes_from_the_tallies_of_two_models():
    stream, _ = loaded(10)
    emitted = len(stream.history)
    old, new = Worker(stream, [0]), Worker(stream, [1], fuser_of("consensus"))
    stream.send(*(each for number in range(8) for each in agreed(f"new{number}")))
    assert (new.run(), old.run(), len(stream.history)) == (None, None, emitted)
    rest([Worker(stream, [0], fuser_of("consensus")), new])
    assert len(stream.fused()) == 18


def test_once_all_has_expired_nothing_is_left():
    stream, _ = loaded(10)
    stream.rerun(cutoff=next(_clock))
    assert stream.fused() == {}
    assert {key[:1] for store in stream.entities for key in store} == {keys.HEADS, b"p"}


def test_a_subject_that_fails_is_reported_and_the_others_are_decided(monkeypatch):
    real = FactFuser.votes

    def votes(fuser, extractions, labels):
        assert all(each.subject != "bad" for each in extractions)
        return real(fuser, extractions, labels)

    monkeypatch.setattr(FactFuser, "votes", votes)
    stream = stream_of("no model", partitions=1).send(*agreed("bad"), *agreed("good"))
    stream.rerun()
    assert [(each.what, each.reason) for each in stream.rejections] == [("bad", "engine_error")]
    assert "good" in stream.fused()
