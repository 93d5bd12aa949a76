import pytest

from stream_fusion.cli.fuse.sample import sample
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.files.fact_files import read_claims
from stream_fusion.formats.record_files.record_file import read_records
from stream_fusion.formats.record_files.truth_files import read_truth


def test_writes_files_that_the_commands_read_and_overwrites_none(tmp_path):
    folder, names = tmp_path / "new", {"c0", "c1", "c2"}
    sample(folder, companies=3)
    assert {row.cluster_id for row in read_records(folder / "records.csv", Config())} == names
    assert set(read_truth(folder / "truth.csv", Config())) == names
    facts, labels = read_claims([folder / "facts.csv"], [folder / "labels.csv"])
    assert {fact.subject for fact in facts} == {label.subject for label in labels} == names
    with pytest.raises(FusionError, match=r"records\.csv already exists"):
        sample(folder)
