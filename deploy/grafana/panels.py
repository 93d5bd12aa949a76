"""The dashboards' queries, panels and frame, on Grafana's own builders."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import bargauge, common, prometheus, stat, timeseries
from grafana_foundation_sdk.builders import dashboard as board
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as model

Panel = stat.Panel | timeseries.Panel | bargauge.Panel
Queries = Mapping[str, str]  # By legend.
Colours = Mapping[float | None, str]  # By the value that each starts at; None comes first.

RECENT = "$__rate_interval"
SHOWN = "$__range"
SHARE = "percentunit"

_SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
_TAGS = ["stream-fusion"]
_WIDTH = 24


def series(name: str, *matchers: str) -> str:
    selector = ", ".join(['job="$job"', *matchers])
    return f"stream_fusion_{name}{{{selector}}}"


def total(query: str, by: str = "") -> str:
    return f"sum by ({by}) ({query})" if by else f"sum({query})"


def rate(name: str, *matchers: str, by: str = "", over: str = RECENT) -> str:
    return total(f"rate({series(name, *matchers)}[{over}])", by)


def count_shown(name: str) -> str:
    return f"round(sum(increase({series(name)}[{SHOWN}])))"


def share(part: str, whole: str) -> str:
    """Without traffic it has no value, where a plain division would give NaN."""
    return f"{part} / ({whole} > 0)"


def quantile(level: float, histogram: str, over: str = RECENT) -> str:
    return f"histogram_quantile({level}, {rate(f'{histogram}_bucket', by='le', over=over)}) >= 0"


def figure(
    title: str,
    description: str,
    unit: str,
    query: str,
    colours: Colours | None = None,
    label: str | None = None,
) -> stat.Panel:
    """One number or, with `label`, that label's values."""
    legend = f"{{{{{label}}}}}" if label else title
    return (
        _filled(stat.Panel(), title, description, unit, {legend: query}, instant=True)
        .height(4)
        .no_value("-")
        .thresholds(_thresholds(colours or {None: "text"}))
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .text_mode(kinds.BigValueTextMode.NAME if label else kinds.BigValueTextMode.VALUE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def graph(
    title: str, description: str, unit: str, queries: Queries, stacked: bool = False
) -> timeseries.Panel:
    tooltip = common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI)
    stacking = kinds.StackingMode.NORMAL if stacked else kinds.StackingMode.NONE
    return (
        _filled(timeseries.Panel(), title, description, unit, queries, instant=False)
        .height(8)
        .fill_opacity(30 if stacked else 0)
        .stacking(common.StackingConfig().mode(stacking).group("A"))
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(tooltip.sort(kinds.SortOrder.DESCENDING))
    )


def bars(title: str, description: str, label: str, query: str) -> bargauge.Panel:
    """A share for each value of a label, the largest first."""
    queries = {f"{{{{{label}}}}}": f"sort_desc({query})"}
    return (
        _filled(bargauge.Panel(), title, description, SHARE, queries, instant=True)
        .height(8)
        .display_name(f"${{__field.labels.{label}}}")  # Otherwise a lone bar has no name.
        .thresholds(_thresholds({None: "blue"}))
        .orientation(kinds.VizOrientation.HORIZONTAL)
        .display_mode(kinds.BarGaugeDisplayMode.BASIC)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def dashboard(
    name: str, title: str, description: str, rows: Mapping[str, Sequence[Sequence[Panel]]]
) -> model.Dashboard:
    """Each titled row has lines of panels, which share the width equally."""
    jobs = board.QueryVariable("job").label("Job").datasource(_SOURCE)
    siblings = board.DashboardLink("stream-fusion").type(model.DashboardLinkType.DASHBOARDS)
    builder = (
        board.Dashboard(title)
        .uid(f"stream-fusion-{name}")
        .description(description)
        .tags(_TAGS)
        .time("now-30m", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(siblings.tags(_TAGS).include_vars(True).keep_time(True))
        .with_variable(
            board.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(
            jobs.query("label_values(stream_fusion_ready, job)").refresh(
                model.VariableRefresh.ON_TIME_RANGE_CHANGED
            )
        )
    )
    for heading, lines in rows.items():
        builder.with_row(board.Row(heading))
        for line in lines:
            for panel in line:
                builder.with_panel(panel.span(_WIDTH // len(line)))
    built = builder.build()
    for number, placed in enumerate(built.panels, 1):
        placed.id_val = number
    return built


def _filled(
    panel: Panel, title: str, description: str, unit: str, queries: Queries, instant: bool
) -> Panel:
    for letter, (legend, query) in zip("ABCDEF", queries.items(), strict=False):
        target = prometheus.Dataquery().ref_id(letter).expr(query).legend_format(legend)
        panel.with_target(target.instant() if instant else target.range())
    panel.title(title).description(description).unit(unit).datasource(_SOURCE).min(0)
    return panel.max(1) if unit == SHARE else panel


def _thresholds(colours: Colours) -> board.ThresholdsConfig:
    steps = [model.Threshold(value=start, color=colour) for start, colour in colours.items()]
    return board.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
