import numpy as np
import pytest
from tests.records.features.cases import Chance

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


def addresses(count, seed):
    """Wrong claims are other addresses, or now and then the start of one."""
    chance, rows, truth = Chance(seed), [], {}
    for cluster in map(str, range(count)):
        true, wrong = (f"{chance.word()} {chance.word()}-{chance.randint(100, 999)}" for _ in "ab")
        truth[cluster] = {"a": true}
        wrong = wrong.split(chance.choice(" -"))[chance.randrange(2)] if chance.random() < CUT else wrong
        rows += [{"cluster_id": cluster, "a": own} for own in (true, wrong)]
    return batch_from(rows), truth


@pytest.mark.parametrize("cut", [0.1, 0.25, 0.5])
@pytest.mark.parametrize("n", [20, 60, 200])
def test_x(cut, n, monkeypatch):
    global CUT
    from stream_fusion.records.training.trainer import train
    from stream_fusion.records.training import selection
    from stream_fusion.records.evaluation import evaluate
    CUT = cut
    out = []
    for seed in range(3):
        for aug in ((0.1, 0.3), ()):
            monkeypatch.setattr(selection, "_AUGMENTATIONS", aug)
            m, r = train(*addresses(n, seed), Config())
            o = evaluate(m, *addresses(400, 9), Config())["a"]
            out.append((r.hyperparameters.augmentation, r.winners["a"][:3], round(o.precision, 2)))
    print("X", cut, n, out)
