"""`train` and `fuse-facts`, against the last release on the same files."""

from benchmarks.rig import measured, report
from tests.support.kafka.release import LAST_RELEASE, unpack_release
from tests.support.tools import ROOT


def released(rig, options):
    """The release's source runs on today's libraries, so that only our own code differs."""
    (release := rig.folder / "release").mkdir()
    sources = ROOT, unpack_release(release, LAST_RELEASE)
    sample = rig.folder / "companies"
    measured("sample", sample, "--companies", options.clusters)

    def compare(name, out, *arguments):
        """Each version runs in its own folder, where Python and a relative path find its files."""
        ours, theirs = (
            measured(*arguments, "--out", rig.folder / f"{number}-{out}", folder=source)
            for number, source in enumerate(sources)
        )
        figures = (
            f"{run.seconds:.1f} s ({run.cpu_seconds:.1f} s of CPU)" for run in (ours, theirs)
        )
        ratio = theirs.seconds / ours.seconds
        report(f"Speed of {name}, against the release", *figures, ratio, "at least 3")
        return ours, theirs

    compare("`train`", "model", "train", options.input.records.resolve())
    fuse_facts = "verdicts.jsonl", "fuse-facts", sample / "facts.csv"
    for name, model in ("with a model", ["--model", "models/facts"]), ("without a model", []):
        ours, theirs = compare(f"`fuse-facts` {name}", *fuse_facts, *model)
        figures = (f"{run.peak_bytes / 1e6:.0f} MB" for run in (ours, theirs))
        ratio = ours.peak_bytes / theirs.peak_bytes
        report(
            f"Memory of `fuse-facts` {name}, against the release", *figures, ratio, "at most 0.5"
        )
