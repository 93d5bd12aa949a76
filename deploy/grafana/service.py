"""The dashboard that answers: is the service healthy?"""

from deploy.grafana.panels import (
    RECENT,
    count_shown,
    dashboard,
    figure,
    graph,
    quantile,
    rate,
    series,
    total,
)

_FIRING = 'ALERTS{job="$job", alertstate="firing", alertname=~"StreamFusion.+"}'


def _spread(histogram: str, over: str = RECENT) -> dict[str, str]:
    return {f"p{level}": quantile(level / 100, histogram, over) for level in (50, 95, 99)}


_AT_A_GLANCE = [
    figure(
        "Alerts",
        "The alerts that fire now. docs/reference/alerts.md says what to do about each.",
        "none",
        f'count by (alert) (label_replace({_FIRING}, "alert", "$1", "alertname", '
        '"StreamFusion(.+)")) or on () label_replace(vector(0), "alert", "None", "", "")',
        {None: "green", 1: "red"},
        label="alert",
    ),
    figure(
        "Workers ready",
        "Workers that are in the group, have restored their state and make progress.",
        "none",
        f"{total(series('ready'))} or vector(0)",
        {None: "red", 1: "green"},
    ),
    figure(
        "Lag",
        "Messages that wait in the input topics and the internal feeds.",
        "short",
        total(series("lag_messages")),
        {None: "green", 1000: "orange"},
    ),
    figure(
        "Latency, p95",
        "From input to fused record, over the last five minutes. Blank while nothing comes out.",
        "s",
        quantile(0.95, "latency_seconds", "5m"),
        {None: "green", 10: "orange", 60: "red"},
    ),
    figure(
        "Dead letters",
        "Input that could not be used, in the time shown. It is kept in the dead-letter topic.",
        "short",
        count_shown("dead_letters_total"),
        {None: "green", 1: "orange"},
    ),
    figure(
        "Model",
        "The id of the models and config in use. Two ids mean that the workers differ.",
        "none",
        f"count by (model) ({series('model_info')})",
        label="model",
    ),
]

_TRAFFIC = [
    graph(
        "Items in",
        "Usable input a second. An outdated change lost to a newer one: normal in a replay.",
        "cps",
        {"{{kind}}": rate("items_in_total", by="kind"), "outdated": rate("outdated_changes_total")},
    ),
    graph(
        "Messages in and out",
        "A message in may hold many items. One goes out only when a fused record changes.",
        "mps",
        {
            "in: {{topic}}": rate("messages_in_total", by="topic"),
            "out: {{kind}}": rate("messages_out_total", by="kind"),
        },
    ),
    graph(
        "Dead letters by reason",
        "Letters a minute. Only the reasons that occur are drawn.",
        "cpm",
        {
            "all": f"60 * {rate('dead_letters_total')}",
            "{{reason}}": f"60 * {rate('dead_letters_total', by='reason')} > 0",
        },
    ),
    graph(
        "Input problems",
        "Problems seen in the last day that may make results wrong. The alert names each.",
        "none",
        {"problems": f"sum(max by (topic, problem) ({series('input_problems')}))"},
    ),
]

_DELAY = [
    graph(
        "Lag by topic",
        "Messages not yet processed. Those of an internal feed wait between two stages. A "
        "break in a line is a worker that could not know.",
        "short",
        {"{{topic}}": total(series("lag_messages"), "topic")},
        stacked=True,
    ),
    graph(
        "Latency",
        "From a batch's oldest input to its fused records. Facts also wait for a rerun, which "
        "is not counted.",
        "s",
        _spread("latency_seconds"),
    ),
    graph(
        "Batch time",
        "Fusing one batch, Kafka's confirmation included. Batches grow under a backlog.",
        "s",
        _spread("batch_seconds"),
    ),
    graph(
        "Missing topics",
        "Input topics that do not exist yet. The workers' logs name them.",
        "none",
        {"topics": f"max({series('missing_topics')})"},
    ),
]

_RESOURCES = [
    graph(
        "CPU",
        "Of one core. A worker can use little more than one, so near 100% add workers.",
        "percent",
        {"{{instance}}": f"100 * {rate('process_cpu_seconds_total', by='instance')}"},
    ),
    graph(
        "Memory",
        "Resident memory, RocksDB's caches included.",
        "bytes",
        {"{{instance}}": series("process_resident_memory_bytes")},
    ),
    graph(
        "State size",
        "Each worker's tables. The top of the stack is the whole service's.",
        "bytes",
        {"{{instance}}": total(series("state_bytes"), "instance")},
        stacked=True,
    ),
]

_RECOVERY = [
    graph(
        "Time without progress",
        "Since the worker last moved, or saw that no input waits. /live fails past the stall "
        "timeout.",
        "s",
        {"{{instance}}": series("stalled_seconds")},
    ),
    graph(
        "Unconfirmed writes",
        "Writes a minute that Kafka did not confirm. They are tried again, and nothing is lost.",
        "cpm",
        {"{{instance}}": f"60 * {rate('delivery_retries_total', by='instance')}"},
    ),
    graph(
        "Erasure at risk",
        "1 while erased values cannot be purged from a topic in time. The worker's log says why.",
        "short",
        {"{{instance}}": series("erasure_at_risk")},
    ),
    graph(
        "Changes restored",
        "Read back from the changelogs since the worker started. It climbs during a restore.",
        "short",
        {"{{instance}}": total(series("restored_messages_total"), "instance")},
    ),
]

_BACKGROUND = [
    graph(
        "Consensus age",
        "Since a rerun last ended or found no change. It should stay near the consensus "
        "interval, except on a worker without partitions.",
        "s",
        {"{{instance}}": series("consensus_age_seconds")},
    ),
    graph(
        "Consensus rerun time",
        "Reruns that had work to do, over five minutes. They share the worker with the input.",
        "s",
        _spread("consensus_duration_seconds", "5m"),
    ),
    graph(
        "Partitions to fuse again",
        "After a change of model or config. At zero, every fused record is from the new one.",
        "none",
        {"partitions": total(series("stale_partitions"))},
    ),
    graph(
        "Partitions to decide again",
        "After the consensus has moved. At zero, the accepted facts are exact.",
        "none",
        {"partitions": total(series("consensus_stale_partitions"))},
    ),
]

_GOLDEN = [
    graph(
        "Golden rows",
        "Rows and tombstones a second. It surges while the topic is filled.",
        "cps",
        {"rows": rate("golden_rows_total")},
    ),
    graph(
        "Values left out of golden rows",
        "Fused values a second that their column's type cannot hold, and that are null there.",
        "cps",
        {"{{column}}": rate("golden_unfit_total", by="column")},
        stacked=True,
    ),
]

_INDEX = [
    graph(
        "Index lag",
        "How old the data is that each `serve` shows. Up to date, it is a second or two.",
        "s",
        {"{{instance}}": series("index_lag_seconds")},
    ),
    graph(
        "Index backlog",
        "Messages and entities yet to be indexed. It should fall after a start or a rebuild.",
        "short",
        {"{{instance}}": series("index_lag_messages")},
    ),
    graph(
        "Index size",
        "Each server's files. After an erasure, rewriting them needs free disk of twice as much.",
        "bytes",
        {"{{instance}}": series("index_bytes")},
    ),
]

_REQUESTS = [
    graph(
        "Requests",
        "To the API and the pages, by the status of the answer.",
        "reqps",
        {"{{status}}": rate("http_requests_total", by="status")},
        stacked=True,
    ),
    graph(
        "Request time",
        "Of the API and the pages. A steward's decision includes the wait for Kafka.",
        "s",
        _spread("http_request_seconds"),
    ),
]

SERVICE = dashboard(
    "service",
    "stream-fusion: service",
    "Is the service healthy?",
    {
        "At a glance": [_AT_A_GLANCE],
        "Flow": [_TRAFFIC, _DELAY],
        "Workers": [_RESOURCES, _RECOVERY],
        "Background work": [_BACKGROUND],
        "The golden topic": [_GOLDEN],
        "API and pages": [_INDEX, _REQUESTS],
    },
)
