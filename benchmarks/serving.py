"""`serve`: whether its answers and its memory grow with the index."""

import time
from contextlib import ExitStack, closing
from random import Random
from statistics import median

from benchmarks.records import EXAMPLE_MODEL
from benchmarks.rig import cpu_seconds, items_of, messages_of, peak_bytes, report, wait_for
from stream_fusion.library.inputs import source_of
from stream_fusion.samples.records import generate_records
from tests.support.server import TOKEN, Server

ROUNDS = 200
# For an entity that is drawn at random: a path and its parameters.
REQUESTS = {
    "a lookup by cluster id": lambda e: ("/api/entity", {"cluster_id": e["cluster_id"]}),
    "a lookup by record": lambda e: ("/api/entity", e["members"][0]),
    "a search for a phone number": lambda e: ("/api/search", {"q": e["values"]["phone"]}),
    "a search for a name and city": lambda e: (
        "/api/search",
        {"q": "{company} {city}".format(**e["values"])},
    ),
    "a search for a city": lambda e: ("/api/search", {"q": e["values"]["city"]}),
    "a search for a name's start": lambda e: ("/api/search", {"q": e["values"]["company"][:4]}),
    "a page of `/api/review`": lambda _: ("/api/review", {}),
    "the review's page": lambda _: ("/review", {}),
    "an entity's page": lambda e: ("/entity", {"cluster_id": e["cluster_id"]}),
}


def serve(rig, options):
    """Both servers are asked in turn, so that the machine's moods fall on both."""
    sizes = 10 * options.clusters, options.clusters
    with ExitStack() as stack:
        servers, builds = zip(*(_indexed(rig, size, stack) for size in sizes), strict=True)
        report(f"`serve`: indexing {sizes[0]:,} entities against {sizes[1]:,}", *builds)
        chance = Random(1)
        for name, request in REQUESTS.items():
            rounds = [
                [_timed(s, request, n, chance) for s, n in zip(servers, sizes, strict=True)]
                for _ in range(ROUNDS)
            ]
            large, small = map(median, zip(*rounds, strict=True))
            figures = (f"{seconds * 1000:.1f} ms" for seconds in (large, small))
            report(f"`serve`: {name}", *figures, large / small, "at most 2")
        large, small = (peak_bytes(server.process) for server in servers)
        figures = (f"{size / 1e6:.0f} MB" for size in (large, small))
        report("`serve`: peak memory", *figures, large / small, "at most 1.5")


def _indexed(rig, size, stack):
    service = stack.enter_context(rig.service())
    worker = rig.worker(service, "--model", EXAMPLE_MODEL).ready()
    rows = generate_records(size, seed=3)[0]
    rig.fill(service, messages_of(items_of(source_of("records", rows)), 100))
    wait_for(lambda: worker.ready() and service.drained(), 2)
    worker.stop()
    server = stack.enter_context(closing(Server(service, "--model", EXAMPLE_MODEL)))
    wait_for(lambda: server.get("/api/status").json["has_caught_up"], 2)
    assert server.get("/api/status").json["entities"] == size
    on_disk = sum(each.stat().st_size for each in server.data_dir.glob("*/index*"))
    return server, f"{cpu_seconds(server.process):.0f} s of CPU, {on_disk / 1e9:.2f} GB"


def _timed(server, request, size, chance):
    entity = {"values": {}}
    while not entity["values"].keys() >= {"company", "city", "phone"}:
        entity = server.get("/api/entity", cluster_id=f"c{chance.randrange(size)}").json
    path, parameters = request(entity)
    began = time.perf_counter()
    answer = server.get(path, **parameters)
    if answer.status == 303:  # The review page redirects to its first question.
        answer = server.ask("GET", answer.headers["Location"], token=TOKEN)
    assert answer.status == 200 and '"items":[]' not in answer.text, (path, parameters)
    return time.perf_counter() - began
