"""Score every labelled data set in a folder, and print the results as Markdown tables."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

from benchmarks.accuracy.data_sets import SETTINGS_FILE, DataSet, find_data_sets
from benchmarks.accuracy.facts import compare_methods, score_facts
from benchmarks.accuracy.records import score_records
from benchmarks.accuracy.scores import Score, Trial, trials_of
from benchmarks.accuracy.tables import method_table, score_table
from stream_fusion import FusionError

Result = TypeVar("Result")


def main(arguments: Sequence[str] | None = None) -> int:
    """Print the tables. Return 1 if a data set could not be scored, and 0 otherwise."""
    options = _parser().parse_args(arguments)
    try:
        found = find_data_sets(options.data, options.settings)
        chosen = _choose(found, options.sets)
    except FusionError as error:
        print(error, file=sys.stderr)
        return 1
    with ProcessPoolExecutor(max(options.processes, 1), get_context("spawn")) as executor:
        report = _Report(executor, options.seeds)
        report.print_scores("Records: precision", score_records, _of_kind(chosen, "records"))
        report.print_scores("Facts: F1", score_facts, _of_kind(chosen, "facts"))
        report.print_methods(_of_kind(chosen, "facts"), _of_kind(found, "facts"))
    return int(report.has_failures)


class _Report:
    """Runs the trials and prints their tables. A trial that fails does not stop the others."""

    def __init__(self, executor: Executor, seeds: Sequence[int]) -> None:
        self._executor, self._seeds = executor, seeds
        self.has_failures = False

    def print_scores(
        self, heading: str, score: Callable[[Trial], list[Score]], data_sets: list[DataSet]
    ) -> None:
        trials = [trial for data_set in data_sets for trial in trials_of(data_set, self._seeds)]
        futures = [self._executor.submit(score, trial) for trial in trials]
        results = [
            (trial, scores)
            for trial, future in zip(trials, futures, strict=True)
            if (scores := self._wait(trial.data_set.title, future))
        ]
        if results:
            print(f"## {heading}\n\n{score_table(results)}\n", flush=True)

    def print_methods(self, chosen: list[DataSet], found: list[DataSet]) -> None:
        futures = [
            (heading, self._executor.submit(compare_methods, data_set, trained_on))
            for heading, data_set, trained_on in self._comparisons(chosen, found)
        ]
        columns = [
            (heading, evaluation)
            for heading, future in futures
            if (evaluation := self._wait(heading, future))
        ]
        if columns:
            print(f"## Facts: F1 by method\n\n{method_table(columns)}\n", flush=True)

    def _comparisons(
        self, chosen: list[DataSet], found: list[DataSet]
    ) -> Iterator[tuple[str, DataSet, DataSet | None]]:
        """Yield each column's heading, the data set to score, and the one to train on, if any."""
        for data_set in chosen:
            yield data_set.title, data_set, None
        by_name = {data_set.name: data_set for data_set in found}
        for data_set in chosen:
            if not (name := data_set.settings.also_trained_on):
                continue
            if name in by_name:
                yield f"{by_name[name].title} to {data_set.title}", data_set, by_name[name]
            else:
                print(f"{data_set.title}: found no {name} to train on.", file=sys.stderr)

    def _wait(self, title: str, future: Future[Result]) -> Result | None:
        """Return the result, or report why there is none."""
        try:
            result = future.result()
        except (FusionError, OSError, UnicodeError) as error:
            print(f"Could not score {title}: {error}", file=sys.stderr)
            self.has_failures = True
            return None
        print(f"Scored {title}", file=sys.stderr)
        return result


def _choose(found: list[DataSet], names: list[str] | None) -> list[DataSet]:
    available = [data_set.name for data_set in found]
    if unknown := [name for name in names or () if name not in available]:
        raise FusionError(f"There is no data set {unknown[0]}. Found: {', '.join(available)}.")
    return [data_set for data_set in found if not names or data_set.name in names]


def _of_kind(data_sets: list[DataSet], kind: str) -> list[DataSet]:
    return [data_set for data_set in data_sets if data_set.kind == kind]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with data sets at any depth")
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="score only these folders")
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the splits (default: 0 1 2)"
    )
    parser.add_argument("--processes", type=int, default=2, help="to run at once (default: 2)")
    parser.add_argument(
        "--settings",
        type=Path,
        metavar="FILE",
        help=f"how to score each set (default: {SETTINGS_FILE} in the folder, or public.toml)",
    )
    return parser


if __name__ == "__main__":
    sys.exit(main())
