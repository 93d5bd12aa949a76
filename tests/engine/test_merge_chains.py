"""Long chains of merges, on the stream and in files."""

import json

from stream_fusion import fuse
from stream_fusion.core import limits
from stream_fusion.core.config import Config
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.library.file_run import FileRun
from stream_fusion.library.inputs import inputs_of, source_of
from tests.support.identity_service import Service

LIMIT = limits.MERGES_IN_A_CHAIN


def chain(length):
    return [{"cluster_id": f"c{n}", "merged_into": f"c{n + 1}"} for n in range(length)]


def refused_ids(service):
    letters = [json.loads(m.value) for m in service.messages(service.topics.dead_letters)]
    assert {letter["reason"] for letter in letters} <= {"too_many"}
    return sorted(letter["cluster_id"] for letter in letters)


def test_ids_past_the_limit_are_reported_and_files_agree():
    service, last = Service(partitions=4, workers=2), f"c{LIMIT + 2}"
    service.record(last, 1, x=1).fact("c1", "Far").fact("c2", "Near").override("c0", "555")
    service.say("clusters", chain(LIMIT + 2))
    assert refused_ids(service) == ["c0", "c1"]
    assert (service.owned(last), service.phones()) == (["Near"], {last: None})

    facts = [
        {"subject": subject, "relation": "owns", "object": target, "extractor": extractor}
        for subject, target in (("c1", "Far"), ("c2", "Near"))
        for extractor in ("e1", "e2")
    ]
    [entity] = fuse(
        [{"cluster_id": last, "record_id": 1, "x": 1}],
        clusters=chain(LIMIT + 2),
        facts=facts,
        overrides=[{"cluster_id": "c0", "attribute": "phone", "value": "555"}],
    )
    assert entity.merged_from == service.fused()[last]["merged_from"]
    assert ([fact.object for fact in entity.facts["owns"]], entity.values) == (["Near"], {"x": 1})

    service.merge("c1", last)
    assert (service.owned(last), service.phones()) == (["Far", "Near"], {last: "555"})


def test_an_erasure_reaches_past_the_limit():
    service, last = Service(partitions=4, workers=2), f"c{LIMIT + 2}"
    service.record(last, 1, x=1).fact("c0", "s3cret").say("clusters", chain(LIMIT + 2))
    assert b"s3cret" not in service.erase(last).stored()


def test_a_chain_that_was_stored_without_the_limit_is_cut_and_can_be_mended(monkeypatch):
    service, last = Service(partitions=4, workers=2), f"c{LIMIT + 2}"
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MERGES_IN_A_CHAIN", 10 * LIMIT)
        patch.setattr("stream_fusion.engine.entities.table.STATE_FORMAT", 2)
        service.restart()
        service.record(last, 1, x=1).fact("c0", "Far").say("clusters", chain(LIMIT + 2))
        assert service.owned(last) == ["Far"]
    service.restart()
    service.rerun()
    assert set(refused_ids(service)) == {"c0", "c1"}
    assert service.merge("c1", last).owned(last) == ["Far"]


def test_a_file_run_names_the_ids_past_the_limit():
    records = inputs_of([{"cluster_id": f"c{LIMIT + 1}", "record_id": 1, "x": 1}])
    run = FileRun(records, Fusers(Config()), clusters=source_of("clusters", chain(LIMIT + 1)))
    assert "The merges of 'c0' are too long a chain" in "".join(run.notes())
