from prometheus_client import CollectorRegistry

from stream_fusion.core.config import Config
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.fusion.fuser import Entity, Fuser
from stream_fusion.worker.instruments import Instruments
from stream_fusion.worker.quality import OTHER, Quality


def sampled(*records):
    stamp, registry = Stamp(0, 0, 0, 0, ""), CollectorRegistry()
    entity = Entity(
        "c", [RecordChange(stamp, source, "1", "c", values) for source, values in records]
    )
    (fused,) = Fuser(None, Config()).fuse([entity])
    Quality(Instruments(registry), None).sample([(entity, fused)])
    return lambda name, **labels: registry.get_sample_value(f"stream_fusion_{name}", labels)


def test_counts_conflicts_and_wins_by_meaning():
    metric = sampled(("a", {"city": "Oslo"}), ("b", {"city": "OSLO"}), ("c", {"city": "Bergen"}))
    assert metric("conflicting_cells_total", attribute="city") == 1
    assert metric("cells_total", attribute="city", decided_by="vote") == 1
    assert [metric("source_wins_total", source=source) for source in "abc"] == [1, 1, 0]


def test_labels_are_bounded():
    metric = sampled(("a", {f"attribute{number}": 1 for number in range(130)}))
    assert metric("cells_total", attribute=OTHER, decided_by="vote") == 30
