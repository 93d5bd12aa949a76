"""Record fusion: on a file, on the stream, and as the state grows."""

import random
import subprocess
import sys
import time
from itertools import islice
from statistics import median

from msgspec.structs import replace

from benchmarks.latency import latencies, percentiles, traced_config
from benchmarks.rig import items_of, report
from stream_fusion.config import Config
from stream_fusion.engine.partition import EntityPartition
from stream_fusion.facts.schema import Schema
from stream_fusion.formats.record_files import read_records
from stream_fusion.formats.record_model import load_record_model
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.library.inputs import source_of
from stream_fusion.samples.records import generate_records
from stream_fusion.service.rocks import RocksStore
from stream_fusion.service.settings import DEFAULT_PARTITIONS
from tests.kafka.harness import COMMAND

EXAMPLE_MODEL = "models/records"
BASELINE_MESSAGES = 200_000
LATENCY_SECONDS = 20


def file(rig, options):
    out = rig.folder / "out.jsonl"
    commands = (
        [*COMMAND, "fuse", options.records, "--model", options.model, "--out", out],
        [sys.executable, options.vote, options.records, out],
    )
    runs = [
        [_timed(subprocess.run, c, check=True, capture_output=True) for c in commands]
        for _ in range(3)
    ]
    ours, vote = map(min, zip(*runs, strict=True))
    report("`fuse` on the file", f"{ours:.1f} s", f"{vote:.1f} s", ours / vote, "at most 2.5")


def stream(rig, options):
    items = items_of(options.records)
    shuffled = random.Random(0).sample(items, len(items))
    baseline = rig.pass_through_rate(items[:BASELINE_MESSAGES])
    runs = {}
    for per_message, floor in (1, "at least 0.5"), (100, "at least 1.5"):
        for order, ordered in ("file order", items), ("shuffled", shuffled):
            run = runs[per_message, order] = rig.fusion_rate(ordered, per_message, options.model)
            measure = f"One worker, {per_message} per message, {order}"
            report(measure, _rate(run), _rate(baseline), run.rate / baseline.rate, floor)
    one, two = runs[100, "shuffled"], rig.fusion_rate(shuffled, 100, options.model, workers=2)
    report(
        "Two workers against one, 100 per message, shuffled",
        _rate(two),
        _rate(one),
        two.rate / one.rate,
    )
    for order, ordered in ("file order", items), ("shuffled", shuffled):
        _latency(rig, options, ordered, order, runs[1, order].rate / 3, baseline.rate / 3)


def _latency(rig, options, items, order, rate, their_rate):
    with rig.service() as service:
        rig.worker(service, "--model", options.model, "--config", traced_config(service)).ready()
        ours, our_p99 = percentiles(
            latencies(rig, service, items[: int(rate * LATENCY_SECONDS)], rate)
        )
    with rig.service() as service:
        service.create_topic("records", DEFAULT_PARTITIONS)
        with rig.pass_through(service):
            sample = items[: int(their_rate * LATENCY_SECONDS)]
            theirs, their_p99 = percentiles(latencies(rig, service, sample, their_rate))
    figures = f"{ours} at {rate:,.0f}/s", f"{theirs} at {their_rate:,.0f}/s"
    report(
        f"Latency at a third of full load, {order}", *figures, our_p99 / their_p99, "p99 under 1 s"
    )


def scale(rig, options):
    runs = []
    for clusters in options.clusters, 10 * options.clusters:
        items = items_of(source_of("records", generate_records(clusters, seed=3)[0]))
        runs.append(rig.fusion_rate(items, 100, EXAMPLE_MODEL))
    small, large = runs
    figures = (f"{_rate(run)}, {run.peak_bytes / 1e6:,.0f} MB" for run in (large, small))
    measure = f"{10 * options.clusters:,} generated clusters against {options.clusters:,}"
    report(measure, *figures, large.rate / small.rate, "at least 0.8, under 1.5 GB")


def big_cluster(rig, options):
    """The engine and RocksDB alone: Kafka's cost does not depend on a cluster's size."""
    config, seconds = Config(), []
    fuser = Fuser(load_record_model(options.model), config)
    changes = list(islice(read_records(options.records, config), 10_020))
    changes = [replace(change, cluster_id="one") for change in changes]
    for size in 10_000, 1000:
        store = RocksStore(rig.folder / f"cluster-{size}")
        engine = EntityPartition(store, fuser, Schema())
        store.write(engine.apply(changes[:size]).writes)
        seconds.append(median(_timed(engine.apply, [change]) for change in changes[-20:]))
        store.close()
    figures = (f"{time * 1000:.0f} ms" for time in seconds)
    report(
        "One update, cluster of 10,000 against 1,000",
        *figures,
        seconds[0] / seconds[1],
        "at most 12",
    )


def _rate(run):
    return f"{run.rate:,.0f}/s on {run.cores:.1f} cores"


def _timed(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began
