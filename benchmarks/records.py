"""Record fusion: on a file, on the stream, and as the state grows."""

import random
import subprocess
import sys
import time
from itertools import islice
from statistics import median

from msgspec.structs import replace

from benchmarks.latency import TRACED, latencies, percentiles, traced_config, transaction_round_trip
from benchmarks.rig import items_of, report, wait_for
from stream_fusion.config import Config
from stream_fusion.engine.entity_table import EntityTable
from stream_fusion.facts.schema import Schema
from stream_fusion.formats.record_files import read_records
from stream_fusion.formats.record_model import load_record_model
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.library.inputs import source_of
from stream_fusion.samples.records import generate_records
from stream_fusion.service.rocks import RocksDatabase
from tests.kafka.harness import COMMAND

EXAMPLE_MODEL = "models/records"
BASELINE_MESSAGES = 200_000
LATENCY_RATE, WARM_UP_SECONDS, LATENCY_SECONDS = 2000, 15, 20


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
    for per_message in 1, 100:
        for order, ordered, floor in ("file order", items, 2.5), ("shuffled", shuffled, 1.8):
            with rig.service() as service:
                run = rig.fusion_rate(service, ordered, per_message, options.model)
                measure = f"One worker, {per_message} per message, {order}"
                ratio = run.rate / baseline.rate
                report(measure, _rate(run), _rate(baseline), ratio, f"at least {floor}")
                if per_message == 1:
                    _restore(rig, service, options, order, len(items) / run.rate)


def _restore(rig, service, options, order, loading):
    """From the start of a process with an empty data directory, until it is ready."""
    service.workers[0].stop()
    began, worker = time.monotonic(), rig.worker(service, "--model", options.model)
    wait_for(lambda: worker.get("/ready")[0] == 200, 0.1)
    seconds = time.monotonic() - began
    measure = f"Restoring a wiped worker against that load, {order}"
    report(measure, f"{seconds:.1f} s", f"{loading:.1f} s", seconds / loading, "at most 0.2")


def latency(rig, options):
    items = items_of(options.records)
    count = min(LATENCY_RATE * (WARM_UP_SECONDS + LATENCY_SECONDS), len(items))
    samples = {"file order": items[:count], "shuffled": random.Random(0).sample(items, count)}
    for order, sample in samples.items():
        with rig.service() as service:
            config = traced_config(service)
            rig.worker(service, "--model", options.model, "--config", config).ready()
            seconds = latencies(rig, service, sample, LATENCY_RATE)
            plain = transaction_round_trip(rig, service)
        ours, p99 = percentiles(seconds[LATENCY_RATE * WARM_UP_SECONDS // TRACED :])
        measure = f"Latency at {LATENCY_RATE:,} records a second, {order}"
        report(measure, ours, f"p50 {plain * 1000:.1f} ms", p99 / 1000 / plain, "at most 35")


def scale(rig, options):
    runs = []
    for clusters in options.clusters, 10 * options.clusters:
        items = items_of(source_of("records", generate_records(clusters, seed=3)[0]))
        with rig.service() as service:
            runs.append(rig.fusion_rate(service, items, 100, EXAMPLE_MODEL))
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
    database, engine = RocksDatabase(rig.folder / "clusters"), EntityTable(fuser, Schema())
    for size in 10_000, 1000:
        store = database.open(str(size))
        store.write(engine.apply([(store, changes[:size])])[0].writes)
        seconds.append(median(_timed(engine.apply, [(store, [each])]) for each in changes[-20:]))
    database.close()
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
