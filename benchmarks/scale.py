"""One worker with a million entities against a tenth of them: what the sizing rests on."""

import random

from benchmarks.latency import percentiles, steady_latencies, traced_config
from benchmarks.records import EXAMPLE_MODEL
from benchmarks.rig import items_of, messages_of, peak_bytes, report
from stream_fusion.library.inputs import source_of
from stream_fusion.samples.records import generate_records

UPDATE_RATES = 500, 1000  # A second.
TARGETS = {"First load": "at least 0.8", "Peak memory": "under 1.5 GB"}
TOPICS = {"Changelogs": "internal.*-changelog", "Fused topic": "fused", "Crosswalk": "crosswalk"}


def scale(rig, options):
    """The larger run has the smaller one's records ten times, under other ids."""
    entities = options.entities // 10
    items = items_of(source_of("records", generate_records(entities, seed=3)[0]))
    large, small = (_run(rig, items, copies) for copies in (10, 1))
    sizes = f"{10 * entities:,} entities of {10 * len(items):,} records against a tenth"
    for name, (number, text) in large.items():
        ratio = number / small[name][0]
        report(f"{name}, {sizes}", text, small[name][1], ratio, TARGETS.get(name, ""))


def _run(rig, items, copies):
    """By measure, a number and its text."""
    count, found = copies * len(items), {}
    messages = (
        message
        for copy in range(copies)
        for message in messages_of([_renamed(item, copy) for item in items], 100)
    )
    with rig.service() as service:
        options = "--model", EXAMPLE_MODEL, "--config", traced_config(service)
        run = rig.fusion_rate(service, messages, count, *options)
        found["First load"] = run.rate, str(run)
        worker = service.workers[0]
        sizes = {"Tables": worker.metric("state_bytes")}
        sizes |= {name: rig.bytes_of(service.topic(suffix)) for name, suffix in TOPICS.items()}
        for name, size in sizes.items():
            found[name] = size, f"{size / 1e9:.2f} GB, {size / count:,.0f} bytes a record"
        updates = _updates(items, copies)
        for rate in UPDATE_RATES:
            text, p99 = percentiles(steady_latencies(rig, service, updates, rate))
            found[f"Latency at {rate:,} updates a second"] = p99, text
        peak = peak_bytes(worker.process)
        found["Peak memory"] = peak, f"{peak / 1e6:,.0f} MB"
        seconds = rig.restore_seconds(service, *options)
        found["Restoring a wiped worker"] = seconds, f"{seconds:.0f} s"
    return found


def _renamed(item, copy):
    return item | {name: f"{copy}-{item[name]}" for name in ("cluster_id", "record_id")}


def _updates(items, copies):
    """Records from all over the table, each with one value of another record."""
    chance = random.Random(0)
    for item in chance.sample(items, len(items)):
        news = chance.choice(list(chance.choice(items)["values"].items()))
        yield _renamed(item, chance.randrange(copies)) | {"values": item["values"] | dict([news])}
