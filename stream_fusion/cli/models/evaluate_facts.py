"""Implements `stream-fusion evaluate-facts`."""

from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from stream_fusion.cli.common import fact_options, options
from stream_fusion.core.errors import FusionError
from stream_fusion.core.progress import showing
from stream_fusion.formats.files.fact_files import read_claims
from stream_fusion.formats.models.fact_model import load_fact_model


def evaluate_facts(
    facts: fact_options.FactFiles,
    labels: fact_options.LabelFiles = None,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A model that was trained on other labels. If unset, the command cross-validates "
            "by subject.",
        ),
    ] = None,
    single_valued: fact_options.SingleValuedFile = None,
    config: options.ConfigFile = None,
) -> None:
    """Compare consensus and the fact model with the best extractor, a vote and stacking."""
    from stream_fusion.facts import evaluation  # scikit-learn would slow down `--help`.

    settings = fact_options.fact_config_from(config, single_valued)
    fitted = load_fact_model(model) if model else None
    extractions, known = read_claims(facts, labels or ())
    if not known:
        raise FusionError("There are no labels to score against. Give them with --labels.")
    with showing("Evaluating"):
        result = evaluation.evaluate_facts(extractions, known, settings, fitted)

    headings = "precision", "recall", "F1", "calib."
    figures = (Column(name, justify="right") for name in headings)
    table = Table("method", *figures, box=box.SIMPLE_HEAD, pad_edge=False)
    for name, quality in result.methods.items():
        scores = quality.precision, quality.recall, quality.f1, result.calibration_errors.get(name)
        cells = ("" if figure is None else f"{figure:.3f}" for figure in scores)
        table.add_row(name, *cells, style="bold" if name == evaluation.DEFAULT else None)
    Console().print(table)
    typer.echo(
        f"{result.facts:,} labelled facts; recall is over those that are true. "
        "calib. is the calibration error.\n"
        "The best extractor and the vote's threshold are picked with hindsight."
    )
