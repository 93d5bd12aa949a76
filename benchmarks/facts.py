"""A steady trickle of facts, as the buffer behind it grows."""

import json
import time

from benchmarks.rig import cpu_seconds, messages_of, peak_bytes, report, wait_for
from stream_fusion.formats.files.fact_files import read_facts
from stream_fusion.formats.messages.input_items import to_item
from stream_fusion.library.inputs import source_of
from stream_fusion.samples.facts import generate_facts
from tests.support.kafka.harness import run
from tests.support.verifier import fact_differences

EXTRACTORS = 60
INTERVAL = 10  # The worker's default.
SECONDS = 60  # Each brings a new subject, with about 27 extractions.
MODEL = "models/facts"


def trickle(rig, options):
    rows = generate_facts(options.facts // 25, EXTRACTORS, seed=3)[0]
    facts = [to_item(change) for change in read_facts(source_of("facts", rows[: options.facts]))]
    assert len(facts) == options.facts
    sizes = options.facts, options.facts // 10
    large, small = (_trickle(rig, facts[:count]) for count in sizes)
    measure = f"CPU for a trickle of facts, with {sizes[0]:,} extractions buffered against a tenth"
    report(measure, f"{large[0]:.1f} s", f"{small[0]:.1f} s", large[0] / small[0], "at most 2")
    waits = (f"{each[1]:.1f} s" for each in (large, small))
    report("The longest that a new fact took to show", *waits, floor=f"{2 * INTERVAL} s")
    report("From the trickle's end until all equals `fuse-facts`", large[2], small[2])
    report("Loading them, until all is decided", large[3], small[3])


def _trickle(rig, facts):
    fresh = [[] for _ in range(SECONDS)]
    for change in read_facts(source_of("facts", generate_facts(SECONDS, EXTRACTORS, seed=4)[0])):
        item = to_item(change)
        fresh[int(item["subject"][1:])].append(item | {"subject": f"new-{item['subject']}"})
    with rig.service() as service:
        worker = rig.worker(service, "--fact-model", MODEL).ready()

        def cpu():
            return cpu_seconds(worker.process)

        def settle():
            """Seconds until the last rerun that had work to do, and the CPU since the call."""
            began, used, ended, reruns = time.time(), cpu(), time.time(), None

            def is_settled():
                nonlocal ended, reruns
                age = worker.metric("consensus_age_seconds")
                count = worker.metric("consensus_duration_seconds_count")
                if reruns != count or not service.drained():
                    ended, reruns = time.time(), count
                return age < time.time() - ended - INTERVAL / 2  # A later one found nothing to do.

            wait_for(is_settled, 1)
            assert worker.metric("consensus_stale_partitions") == 0
            return f"{ended - began:.0f} s, {cpu() - used:.0f} s of CPU"

        rig.fill(service, messages_of(facts, 100), "facts")
        loading = f"{settle()}, {peak_bytes(worker.process) / 1e6:,.0f} MB"
        used, sent = _send(service, fresh, cpu)
        resting = settle()
        shown = {m.key().decode(): m.timestamp()[1] / 1000 for m in service.read("fused")[::-1]}
        wait = max(shown[subject] - at for subject, at in sent.items())
        _check(service, [*facts, *(item for items in fresh for item in items)])
        return used, wait, resting, loading


def _send(service, subjects, cpu):
    """The CPU that the worker used meanwhile, and when each subject was sent."""
    began, used, sent = time.time(), cpu(), {}
    for second, items in enumerate(subjects, 1):
        sent[items[0]["subject"]] = time.time()
        service.produce("facts", items)
        time.sleep(max(began + second - time.time(), 0))
    return cpu() - used, sent


def _check(service, items):
    file, out = service.folder / "facts.jsonl", service.folder / "verdicts.jsonl"
    file.write_text("".join(f"{json.dumps(item)}\n" for item in items))
    run("fuse-facts", file, "--model", MODEL, "--out", out)
    with out.open() as lines:
        assert fact_differences(service.history(), map(json.loads, lines)) == []
