"""Implements `stream-fusion train-facts`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_fusion.cli.common import fact_options, options
from stream_fusion.core.errors import FusionError
from stream_fusion.core.progress import showing
from stream_fusion.engine.state import keys
from stream_fusion.facts.columns import AnyExtractions
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.formats.files.fact_files import read_claim_columns
from stream_fusion.formats.models.fact_model import save_fact_model

if TYPE_CHECKING:
    from stream_fusion.facts.training import Trial


def train_facts(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    facts: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FACTS]...",
            help=f"{fact_options.FACTS_HELP} If unset, the service's facts are read.",
        ),
    ] = None,
    labels: fact_options.LabelFiles = None,
    single_valued: fact_options.SingleValuedFile = None,
    config: options.ConfigFile = None,
) -> None:
    """Train a fact model from extractions, and labels for some of them.

    Without FACTS, it trains on the service's extractions and labels, and on any --labels.
    """
    from stream_fusion.facts import training  # scikit-learn would slow down `--help`.

    settings = fact_options.fact_config_from(config, single_valued)
    extractions: AnyExtractions
    extractions, known = read_claim_columns(facts or (), labels or ())
    place = facts[0] if facts else f"The service {context.obj.name!r}"
    if not facts:
        from stream_fusion.cli.common import (
            stored,  # Kafka's clients would slow down training on files.
        )

        with stored.read_state(context.obj, settings, keys.CLAIMS) as state:
            extractions, stored_labels = state.claims()
        known = [*stored_labels, *known]  # If a fact has several labels, the last one counts.
    if not extractions:
        raise FusionError(f"{place}: found no extraction. Give rows with an extractor.")
    with showing("Training"):
        result = training.train_facts(extractions, known, settings)
    if known and not result.true + result.false:
        raise FusionError(
            f"{labels[0] if labels else place}: no label is for an extracted fact. Check that "
            "both spell subjects alike: they are ids, compared exactly."
        )
    save_fact_model(result.model, out)
    counted = f"{result.true:,} true and {result.false:,} false labelled facts"
    if learnt := result.model.learnt:
        lines = (_format_trial(method, trial) for method, trial in result.trials.items())
        reason = "as the config says" if settings.facts.method else "whose Brier score is lower"
        report = "\n".join(
            [
                f"Learnt from {counted}. On held-out subjects:",
                *lines,
                f"The model uses the method {learnt.method}, {reason}.",
            ]
        )
    else:
        report = (
            f"Note: found {counted}, and learning takes {SETTINGS.fewest_labels} of each. "
            "This model goes by the consensus alone, and its probabilities are not calibrated."
        )
    typer.echo(f"{report}\nWrote {out}.", err=True)


def _format_trial(method: str, trial: "Trial") -> str:
    """Format one method's held-out scores for the report."""
    quality, without = trial.quality, trial.without_consensus
    return (
        f"  {method + ':':<11} Brier score {trial.brier_score:.4f}, "
        f"precision {quality.precision:.3f}, recall {quality.recall:.3f}, F1 {quality.f1:.3f}.\n"
        f"  {'':<11} Consensus Maximization added {quality.f1 - without.f1:+z.3f} to its F1."
    )
