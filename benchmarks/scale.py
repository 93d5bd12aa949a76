"""One worker with a million entities: what the sizing rests on."""

from benchmarks.inputs import updates_of
from benchmarks.latency import RUN_SECONDS, percentiles, steady_latencies, traced_config
from benchmarks.rig import messages_of, peak_bytes, report

TOPICS = {"Changelogs": "internal.*-changelog", "Fused topic": "fused", "Crosswalk": "crosswalk"}
# The update rates to try, until one is too high.
SHARES_OF_LOAD = 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.6, 0.8


def scale(rig, options):
    """The table has the input's records several times, under other ids."""
    items = options.input.items
    entities = len({item["cluster_id"] for item in items})
    copies = max(round(options.entities / entities), 1)
    count, size = copies * len(items), f"{copies * entities:,} entities"
    messages = (
        message
        for copy in range(copies)
        for message in messages_of([_renamed(item, copy) for item in items], 100)
    )
    with rig.service() as service:
        worker_options = "--model", options.input.model, "--config", traced_config(service)
        worker = rig.worker(service, *worker_options).ready()
        load = rig.rate(service, worker.process, messages, count)
        sizes = {"Tables": worker.metric("state_bytes")}
        sizes |= {name: rig.bytes_of(service.topic(suffix)) for name, suffix in TOPICS.items()}
        for name, total in sizes.items():
            report(f"{name}, {size}", f"{total / 1e9:.2f} GB, {total / count:,.0f} bytes a record")
        rate, text = _highest_rate(rig, service, items, copies, load.rate)
        measure = f"The update rate that holds p99 under a second, against the first load, {size}"
        report(measure, f"{rate:,}/s, {text}", load, rate / load.rate, "at least 0.4")
        report(f"Peak memory, {size}", f"{peak_bytes(worker.process) / 1e6:,.0f} MB")
        seconds = rig.restore_seconds(service, *worker_options)
        report(f"Restoring a wiped worker, {size}", f"{seconds:.0f} s")


def _highest_rate(rig, service, items, copies, load_rate):
    """Return the highest rate tried whose p99 is under a second, with its latencies."""
    best = 0, "none"
    for seed, share in enumerate(SHARES_OF_LOAD):
        rate = round(share * load_rate)
        updates = enumerate(updates_of(items, rate * RUN_SECONDS, seed))
        spread = (_renamed(item, number % copies) for number, item in updates)
        text, p99 = percentiles(steady_latencies(rig, service, spread, rate))
        if p99 >= 1000:
            break
        best = rate, text
    return best


def _renamed(item, copy):
    return item | {name: f"{copy}-{item[name]}" for name in ("cluster_id", "record_id")}
