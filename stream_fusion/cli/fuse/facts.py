"""Implements `stream-fusion fuse-facts`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common import fact_options, options
from stream_fusion.cli.common.collector import collector_paused
from stream_fusion.cli.common.notes import show_notes
from stream_fusion.core.progress import showing
from stream_fusion.facts.claims import Verdict
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.formats.files.fact_files import read_claim_columns
from stream_fusion.formats.files.verdict_files import write_verdicts
from stream_fusion.formats.io.file_names import output_name
from stream_fusion.formats.models.fact_model import load_fact_model
from stream_fusion.formats.tables.writer import checked_format
from stream_fusion.fusion.config_notes import listed


def fuse_facts(
    facts: fact_options.FactFiles,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help=f"Where to write: {options.ANY_OUTPUT}")
    ],
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="A model from `train-facts`. Without one, consensus decides."
        ),
    ] = None,
    labels: fact_options.LabelFiles = None,
    single_valued: fact_options.SingleValuedFile = None,
    config: options.ConfigFile = None,
) -> None:
    """Give each distinct fact a probability, and accept or reject it, as the worker would."""
    checked_format(out)
    options.check_not_an_input(out, *facts, *labels or (), single_valued, config)
    fitted = load_fact_model(model) if model else None
    fuser = FactFuser(fitted, fact_options.fact_config_from(config, single_valued))
    counts, extractors = Counter[bool](), set[str]()

    def counted(chunks: Iterator[list[Verdict]]) -> Iterator[Verdict]:
        """Yield the verdicts, and note what the summary needs, since they are not kept."""
        for chunk in chunks:
            counts.update([verdict.accepted for verdict in chunk])
            extractors.update(*{verdict.extractors for verdict in chunk})
            yield from chunk

    with collector_paused(), showing("Fusing the facts"):
        chunks = fuser.fuse_in_chunks(*read_claim_columns(facts, labels or ()))
        write_verdicts(out, counted(chunks))

    if not fitted or not fitted.learnt:
        show_notes(["The consensus decided alone. Its probabilities are not calibrated on labels."])
    elif new := sorted(extractors.difference(fitted.learnt.stack.layout.extractors)):
        note = (
            f"The model has no history of {listed(new)}. If one was renamed, map it in the "
            "config's facts.renamed_extractors and train again."
        )
        show_notes([note])
    summary = f"Accepted {counts[True]:,} of {counts.total():,} facts in {output_name(out)}."
    typer.echo(summary, err=True)
