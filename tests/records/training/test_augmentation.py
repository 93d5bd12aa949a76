import numpy as np

from stream_fusion.config import Config
from stream_fusion.records.training.augmentation import format_mapping, reformat
from stream_fusion.records.training.trainer import prepare
from stream_fusion.samples.records import generate_records
from tests.records.batches import batch_from, truth_from


def test_the_papers_example():
    symbols, pieces = format_mapping("New York-#401H3")
    assert symbols == ["S2", " ", "S2", "-", "#", "T2", "S1", "T1"]
    assert pieces == ["New", " ", "York", "-", "#", "401", "H", "3"]
    assert reformat("New York-#401H3", like="Toronto-#21LG") == "York-#401"


def test_an_augmented_cluster_keeps_its_right_claims_and_its_fold():
    rows, truth = generate_records(100, seed=0)
    training_set = prepare(batch_from(rows), truth_from(truth), Config(), lambda step: None)
    ids, copies = training_set.context.batch.cluster_ids, np.flatnonzero(~training_set.is_real)
    originals = [ids.index(ids[copy]) for copy in copies]
    assert len(copies) == 30
    assert (training_set.folds[copies] == training_set.folds[originals]).all()

    known = training_set.labels["founded"]
    cells = known.cells
    right_votes = cells.clusters.sum(cells.votes * known.is_right)
    assert (right_votes[copies] == right_votes[originals]).all()
    spellings = set(training_set.context.batch.columns["founded"].values)
    assert spellings > {row["founded"] for row in rows} - {""}
