"""`make docs`: writes the reference pages on commands, settings and metrics from the code.

The descriptions in those pages are the help texts in the code. Only the introductions are here.
"""

import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import get_args
from unittest.mock import Mock

import typer.main
from prometheus_client import CollectorRegistry
from pydantic import SecretStr
from typer.core import TyperArgument, TyperCommand, TyperOption

from stream_fusion.cli.main import COMMANDS, build_app
from stream_fusion.core.config import Config
from stream_fusion.settings.client_properties import ALLOWED
from stream_fusion.settings.models import BrokerSettings, ServeSettings, WorkerSettings, variable_of
from stream_fusion.web.metrics import Metrics as ServerMetrics
from stream_fusion.worker.health import Health
from stream_fusion.worker.instruments import NAMESPACE
from stream_fusion.worker.metrics import Metrics as WorkerMetrics

FOLDER = Path(__file__).with_name("reference")
DAY = 24 * 3600
# These commands have so many settings that the settings page lists them.
SERVICES = {"worker": WorkerSettings, "serve": ServeSettings}

COMMANDS_INTRODUCTION = """\
# Commands

This page lists every `stream-fusion` command with its arguments and options. `--help` after a
command shows the same text, and `stream-fusion --version` shows the release.

- An option that takes one value is refused if you give it two different values.
- `send`, `send-facts` and `send-overrides` write to partition 0, which preserves the order of the
  rows. They report how many rows are [older than the stored data](../explanation/order.md).
- `review`, `compare`, `train`, `train-facts` and `tail --latest` keep what they read from the
  service in an unnamed temporary file. Allow room under `TMPDIR` for the compacted topic.
- Long commands show their progress if standard error is a terminal."""

SETTINGS_INTRODUCTION = """\
# Settings

This page lists the settings of the worker, the server and the other [commands](commands.md) that
connect to Kafka. You can give a setting in three ways. The first one in this table wins.

| Where | Example |
|---|---|
| An option | `--data-dir /data` |
| An environment variable | `STREAM_FUSION_DATA_DIR=/data` |
| The `[worker]` table of the [config](config.md) | `data_dir = "/data"` |

Name the config file with `--config FILE` or `STREAM_FUSION_CONFIG`."""

SETTINGS_SECTIONS = {
    "Connection": (
        BrokerSettings,
        "Every command that connects to Kafka takes these settings. "
        "[Connecting to Kafka](kafka.md#connecting) has examples.",
    ),
    "Worker": (WorkerSettings, "`stream-fusion worker` also takes these settings."),
    "Server": (
        ServeSettings,
        "`stream-fusion serve` also takes these settings. From the `[worker]` table it reads only "
        "the connection settings, `model`, `fact_model`, `data_dir` and `log_level`.",
    ),
}

METRICS_INTRODUCTION = f"""\
# Metrics

This page lists the Prometheus metrics of the workers and the server.
[Monitoring](../how-to/monitoring.md) shows how to collect them.

Every name starts with `{NAMESPACE}_`. Each worker reports its own values, so sum over workers
unless the description says otherwise. No label holds a record's value or id."""

# A worker's metric goes into the first section whose pattern is found in its name.
METRICS_SECTIONS = {
    "Throughput and lag": (
        r"^(messages|items|golden|dead|outdated|lag|latency|batch|delivery)_",
        "These metrics follow messages from the input topics to the output topics.",
    ),
    "Input": (
        r"deletes|^(waiting|missing|input)_",
        "These metrics show problems in the input. [Alerts](alerts.md) has the remedies.",
    ),
    "Data quality": (
        r"cell|claims|wins",
        "These metrics come from a sample: five batches a second, up to 8 fused records from each "
        "batch, and up to 50 source records from each fused record. Use their ratios, not their "
        "counts. They describe what is published, so an entity that changes often weighs more, "
        "and an entity that never changes is not counted. After the first 100 attributes or "
        "sources, the rest share the label `(other)`. A record without a source has `(none)`.",
    ),
    "Models and holds": (
        r"^(hold|model)",
        "All workers report the same models and holds, so take the maximum. Only the 100 latest "
        "holds that are not released have a series. The text of `--reason` becomes a label, so "
        "do not put record values in it.",
    ),
    "Facts": (
        r"^(facts|consensus|extractor)_|retractions",
        "These metrics describe [fact fusion](../explanation/fact-fusion.md).",
    ),
    "Worker health": ("", "The `process_` metrics exist only on Linux."),
}


def paragraph(text: str) -> str:
    """Wrap a text at the manual's width."""
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table."""
    first, *others = (f"| {' | '.join(row)} |" for row in [header, *rows])
    return "\n".join([first, "|---" * len(header) + "|", *others])


def code_list(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def markdown(help_text: str) -> str:
    """Put a help text on one line, and format its options, variables and paths as code."""
    code = r"`.*?`|(?<![\w-])(--[a-z][a-z-]*(?:\.\.\.)?|/[a-z]+|STREAM_FUSION_[A-Z_]+)"
    return re.sub(code, lambda match: f"`{match[0].strip('`')}`", " ".join(help_text.split()))


def default_text(value: object) -> str:
    """Format a default. It is blank if the option is unset or off by default."""
    if value is None or value is False or value == "":
        return ""
    if value is True:
        return "On"
    if isinstance(value, float):
        days = f" ({value / DAY:g} days)" if value > DAY else ""
        return f"`{value:.15g}`{days}"
    return f"`{value}`"


def all_commands() -> dict[str, TyperCommand]:
    """Return every command by its full name, such as `models list`."""
    root = typer.main.get_command(build_app(COMMANDS))
    commands = {}
    for name in COMMANDS:
        command = root
        for word in name.split():
            command = command.commands[word]
        commands[name] = command
    return commands


def spelling(parameter: TyperArgument | TyperOption) -> str:
    """Return an argument or an option as it is typed, such as `--out FILE`."""
    if isinstance(parameter, TyperArgument):
        name = parameter.metavar.strip("[].")
        name = name if parameter.required else f"[{name}]"
        return name if parameter.nargs == 1 else f"{name}..."
    flags = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {parameter.metavar or parameter.name.upper()}"


def parameter_table(parameters: Iterable[TyperArgument | TyperOption]) -> str:
    rows = (
        (
            f"`{spelling(parameter)}`",
            "Required" if parameter.required else default_text(parameter.default),
            markdown(parameter.help),
        )
        for parameter in parameters
    )
    return table(["Argument or option", "Default", "Description"], rows)


def is_setting_of(kind: type[BrokerSettings], parameter: TyperArgument | TyperOption) -> bool:
    """Return whether the settings page describes this option in the same words."""
    field = kind.model_fields.get(parameter.name)
    return field is not None and parameter.help.startswith(field.description)


def column_options(command: TyperCommand) -> list[TyperOption]:
    return [option for option in command.params if option.rich_help_panel == "Columns"]


def command_section(name: str, command: TyperCommand) -> Iterator[str]:
    """Yield a command's blocks of text, with links in place of the shared options."""
    kind, columns = SERVICES.get(name, BrokerSettings), column_options(command)
    settings = [option for option in command.params if is_setting_of(kind, option)]
    listed = [parameter for parameter in command.params if parameter not in settings + columns]
    usage = [spelling(p) for p in listed if p.required or isinstance(p, TyperArgument)]
    yield f"## {name}"
    yield f"```text\n{' '.join(['stream-fusion', name, *usage, '[OPTIONS]'])}\n```"
    yield from (paragraph(markdown(text)) for text in inspect.cleandoc(command.help).split("\n\n"))
    links = []
    if settings:
        listed = [parameter for parameter in listed if parameter.name != "config"]
        links.append("`--config` and the [connection settings](settings.md#connection)")
    for title, (section_kind, _) in SETTINGS_SECTIONS.items():
        if section_kind is SERVICES.get(name):
            links.append(f"the [{title.lower()} settings](settings.md#{title.lower()})")
    if columns:
        flags = code_list(option.opts[0] for option in columns)
        links.append(f"the [column options](#column-options) {flags}")
    if listed:
        yield parameter_table(listed)
    if links:
        yield paragraph(f"It {'also takes' if listed else 'takes'} {', and '.join(links)}.")


def commands_page() -> Iterator[str]:
    commands = all_commands()
    yield COMMANDS_INTRODUCTION
    summaries = (
        (f"[`{name}`](#{name.replace(' ', '-')})", markdown(re.split(r"\.\s|\.$", command.help)[0]))
        for name, command in commands.items()
    )
    yield table(["Command", "Purpose"], summaries)
    for name, command in commands.items():
        yield from command_section(name, command)
    yield "## Column options"
    yield "Commands that read [files of records](files.md) share these options."
    yield parameter_table(column_options(commands["fuse"]))


def settings_page() -> Iterator[str]:
    yield SETTINGS_INTRODUCTION
    for title, (kind, introduction) in SETTINGS_SECTIONS.items():
        shared = {} if kind is BrokerSettings else BrokerSettings.model_fields
        fields = {name: field for name, field in kind.model_fields.items() if name not in shared}
        rows = (
            (
                f"`{f'--{name} {field.title}'.replace('_', '-').strip()}`",
                default_text(field.default),
                markdown(field.description),
            )
            for name, field in fields.items()
            if field.description
        )
        secrets = (name for name in fields if SecretStr in get_args(fields[name].annotation))
        yield f"## {title}"
        yield paragraph(introduction)
        yield table(["Option", "Default", "Description"], rows)
        yield paragraph(
            "Secrets have no option or config key, only a variable: "
            f"{code_list(map(variable_of, secrets))}."
        )
    yield "## Allowed client properties"
    yield "The config's [`[client]` table](kafka.md#client-properties) accepts these properties."
    rows = ((kind[0].upper() + kind[1:], code_list(names)) for kind, names in ALLOWED.items())
    yield table(["Kind", "Properties"], rows)


def metric_rows(registry: CollectorRegistry) -> list[tuple[str, str, str, str]]:
    """Return the name, type, labels and help text of each metric in a registry."""
    rows = []
    for family in registry.collect():
        # A metric with labels has no sample until it is used, and the client has no public way to
        # list its label names. Custom collectors have no such list, but always have samples here.
        collector = registry._names_to_collectors.get(family.name)
        sampled = family.samples[0].labels if family.samples else ()
        labels = getattr(collector, "_labelnames", sampled)
        name = family.name.removeprefix(f"{NAMESPACE}_") + "_total" * (family.type == "counter")
        rows.append((name, family.type, code_list(labels), markdown(family.documentation)))
    return sorted(rows)


def metrics_page() -> Iterator[str]:
    registry = CollectorRegistry()
    worker = WorkerMetrics(registry, Health(60), Config(), None)
    worker.lag = {("topic", 0): 0}
    server = ServerMetrics(Mock(lag_seconds=0, lag_messages=0), Mock(size=lambda: 0))
    sections = {title: (text, []) for title, (_, text) in METRICS_SECTIONS.items()}
    for row in metric_rows(registry):
        matches = (t for t, (pattern, _) in METRICS_SECTIONS.items() if re.search(pattern, row[0]))
        sections[next(matches)][1].append(row)
    sections["Server"] = "`serve` reports these on `--metrics-port`.", metric_rows(server.registry)
    yield METRICS_INTRODUCTION
    for title, (introduction, rows) in sections.items():
        yield f"## {title}"
        yield paragraph(introduction)
        yield table(["Name", "Type", "Labels", "Description"], ((f"`{n}`", *r) for n, *r in rows))


def render() -> dict[Path, str]:
    """Return the text of each generated page."""
    notice = "<!-- `make docs` writes this page. Edit the help texts or docs/generate.py. -->"
    pages = {"commands": commands_page, "settings": settings_page, "metrics": metrics_page}
    return {
        FOLDER / f"{name}.md": "\n\n".join([notice, *blocks()]) + "\n"
        for name, blocks in pages.items()
    }


if __name__ == "__main__":
    for path, text in render().items():
        path.write_text(text, encoding="utf-8")
