"""The laws of the stream, with a vote, with a model, and with rules, groups and overrides."""

import json
import tomllib
from collections import defaultdict
from pathlib import Path

import msgspec
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.messages.times import UNDATED
from stream_fusion.formats.models.fact_model import load_fact_model
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.library.file_run import FileRun
from tests.support.parsers import PARSERS
from tests.support.stream import Stream, latest_records
from tests.support.verifier import crosswalk_differences, differences

MODELS = Path(__file__).parents[2] / "models"
CONFIG = """
groups.address = ["street", "city"]
attributes.phone.rule = "newest"
attributes.tags.rule = "union"
facts.attributes = { based_in = "city", seat = "city", led_by = "name" }
"""

clusters = st.sampled_from(["a", "b", "c"])
cells = st.sampled_from(["Oslo", "oslo ", "Bergen", "N/A", "", None, 5, "5", ["x"], ["x", "y"]])
names = st.sampled_from(["name", "street", "city", "phone", "tags"])
deleted = st.sampled_from([False, False, False, True])
triples = {
    "subject": clusters,
    "relation": st.sampled_from(["based_in", "Based In", "seat", "led_by", "led-by", "owns"]),
    "object": st.sampled_from(["Oslo", "oslo", "Oslo.", "Bergen"]),
}
ids = {"source": st.sampled_from(["crm", None]), "record_id": st.sampled_from(["1", "2", "3"])}
some_records = st.lists(st.fixed_dictionaries(ids), min_size=1, max_size=4)
records = st.fixed_dictionaries(
    ids
    | {
        "cluster_id": st.sampled_from(["a", "b", "c", "c", None]),
        "values": st.dictionaries(names, cells, max_size=4),
        "deleted": deleted,
    },
    optional={"cleared": st.just(["fax"])},
)
extractor, doc = st.sampled_from(["e1", "e2", "e3"]), st.sampled_from(["d1", "d2"])
details = {"doc": doc, "via": st.fixed_dictionaries(triples), "as_of": st.integers(2019, 2021)}
extractions = st.fixed_dictionaries(
    triples | {"extractor": extractor, "deleted": deleted}, optional=details
)
withdrawals = st.fixed_dictionaries(
    {"extractor": extractor, "doc": doc, "deleted": st.just(True)}, optional=triples
)
facts = extractions | withdrawals | st.fixed_dictionaries(triples | {"correct": st.booleans()})
decision = {"cluster_id": clusters, "value": st.sampled_from(["Set", "Reset"]), "deleted": deleted}
# Each names its records, or none: what one without them finds on arrival is a matter of timing.
overrides = st.fixed_dictionaries(
    decision | {"attribute": st.sampled_from(["name", "phone"]), "records": some_records},
    optional={"source_values": st.just(["Oslo"])},
) | st.fixed_dictionaries(decision | {"attribute": st.just("city"), "records": st.just([])})
identity = st.fixed_dictionaries(
    ids | {"cluster_id": clusters, "deleted": deleted, "pinned": deleted}
) | st.sampled_from(
    [
        {"cluster_id": old, "merged_into": new, "pinned": pinned}
        for old, new in ("ab", "ba", "bc", "ca", ("a", None))
        for pinned in (False, True)
    ]
)
erasures = st.lists(
    st.fixed_dictionaries({"cluster_id": clusters, "erased": st.just(True)}), max_size=1
)


@st.composite
def inputs(draw):
    """Items by topic. Times often tie or are missing, and then the log decides.

    Deletes have no time or the latest: test_order.py has the exception that an older one makes.
    """
    times = st.sampled_from([None, "2026-01-01", "2026-01-02", "2026-01-03"])
    delete_times = st.sampled_from([None, "2026-01-03"])
    kinds = {"records": records, "facts": facts, "overrides": overrides, "clusters": identity}
    return {
        kind: [
            item | {"updated_at": draw(delete_times if item.get("deleted") else times)}
            for item in draw(st.lists(items, min_size=1, max_size=14))
        ]
        for kind, items in kinds.items()
    }


def changes_of(items):
    return [
        PARSERS[kind](item, Stamp.in_log(kind, 0, offset, UNDATED))
        for kind, listed in items.items()
        for offset, item in enumerate(listed)
    ]


@pytest.fixture(scope="module", params=["vote", "model", "model and rules"])
def setup(request):
    """What a Stream is made of."""
    if request.param == "vote":
        return None, parse_config({}), None
    config = parse_config(tomllib.loads(CONFIG if "rules" in request.param else ""))
    return load_record_model(MODELS / "records"), config, load_fact_model(MODELS / "facts")


def streamed(setup, *batches):
    stream = Stream(*setup)
    for batch in batches:
        stream.send(*batch)
    stream.rerun()
    return stream


def erased(stream, erasures):
    for erasure in erasures:
        stream.produce("clusters", json.dumps(erasure).encode())
    stream.rerun()
    return stream


def with_each_record_in_order(changes):
    def identity(change):
        return (change.source, change.record_id) if isinstance(change, RecordChange) else id(change)

    queues = defaultdict(list)
    for change in sorted(changes, key=lambda change: -change.stamp.offset):
        queues[identity(change)].append(change)
    return [queues[identity(change)].pop() for change in changes]


few = settings(max_examples=25, phases=[Phase.generate])  # Shrinking would take minutes.


@few
@given(items=inputs(), data=st.data())
def test_order_and_batching_do_not_matter(setup, items, data):
    changes = changes_of(items)
    shuffled = data.draw(st.permutations(changes))
    if setup[0]:  # A late change may be left out of a value's time, which only the vote never uses.
        shuffled = with_each_record_in_order(shuffled)
    one_by_one = [[change] for change in shuffled]
    apart, together = streamed(setup, *one_by_one), streamed(setup, changes)
    assert (apart.fused(), apart.crosswalk()) == (together.fused(), together.crosswalk())


@few
@given(items=inputs())
def test_a_replay_changes_nothing(setup, items):
    stream = streamed(setup, changes_of(items))
    history = stream.history()
    stream.send(*changes_of(items)).rerun()
    assert stream.history() == history


@few
@given(items=inputs(), extra=records)
def test_a_delete_undoes_an_insert(setup, items, extra):
    stream = streamed(setup, changes_of(items))
    before = stream.fused()
    extra |= {"record_id": "extra", "deleted": False}
    insert, delete = changes_of({"records": [extra, extra | {"deleted": True}]})
    assert stream.send(insert).send(delete).fused() == before


@few
@given(items=inputs())
def test_a_cluster_fuses_the_same_alone_or_in_any_batch(setup, items):
    standing = latest_records(changes_of({"records": items["records"]}))
    together = streamed(setup, standing).fused()
    for cluster_id, fused in together.items():
        own = [change for change in standing if change.cluster_id == cluster_id]
        assert streamed(setup, own).fused() == {cluster_id: fused}


@few
@given(items=inputs(), erasures=erasures)
def test_the_stream_equals_the_file(setup, tmp_path_factory, items, erasures):
    stream = Stream(*setup)
    for kind, listed in items.items():
        for item in listed:
            stream.produce(kind, json.dumps(item).encode())
            stream.rerun()
    erased(stream, erasures)
    model, config, fact_model = setup
    files = {}
    for kind, listed in (items | {"clusters": [*items["clusters"], *erasures]}).items():
        files[kind] = tmp_path_factory.mktemp(kind) / "input.jsonl"
        files[kind].write_text("".join(f"{json.dumps(item)}\n" for item in listed))
    run = FileRun(files.pop("records"), Fusers(config, model, fact_model), **files)
    expected = json.loads(msgspec.json.encode(run.fuse()))
    assert differences(stream.history(), expected) == []
    assert crosswalk_differences(stream.crosswalk(), expected) == []


@given(
    st.permutations(range(4)),
    st.lists(st.sampled_from(["A", "B", None, "?", "gone"]), min_size=4, max_size=4),
)
def test_an_unavailable_field_keeps_its_newest_known_value_in_any_order(order, said):
    changes = changes_of({"records": [{"cluster_id": "a", "record_id": 1, "values": {}}] * 4})
    for place, value in enumerate(said):
        known = (
            {"unavailable": ("x",)} if value == "?" else {"values": {"x": value}, "unavailable": ()}
        )
        gone = {"cluster_id": None, "unavailable": ()}
        changes[place] = replace(changes[place], **(gone if value == "gone" else known))
    newest = next((value for value in reversed(said) if value != "?"), None)
    values = streamed((), *([changes[place]] for place in order)).values()
    assert values == (
        {} if said[-1] == "gone" else {"a": {"x": newest} if newest in ("A", "B") else {}}
    )
