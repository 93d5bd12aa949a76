import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.settings import SETTINGS, Hyperparameters, Regularization
from stream_fusion.records.training.augmentation import format_mapping, reformat
from stream_fusion.records.training.labels import label
from stream_fusion.records.training.sampling import labelled_first
from stream_fusion.records.training.stagewise import Stagewise
from stream_fusion.records.training.trainer import prepare, train
from stream_fusion.samples.records import generate_records
from tests.support.batches import batch_from, truth_from
from tests.support.feature_cases import Chance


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


def addresses(chance, count, cut_short):
    """Wrong claims are other addresses, of which some are cut short."""
    rows, truth = [], {}
    for cluster in chance.words(count):
        true, wrong = (f"{chance.word()} {chance.word()}-{chance.randint(100, 999)}" for _ in "ab")
        truth[cluster] = {"a": true}
        if chance.random() < cut_short:
            wrong = chance.choice(wrong.split(chance.choice(" -")))
        rows += [{"cluster_id": cluster, "a": own} for own in (true, wrong)]
    return rows, truth


def test_it_teaches_that_pieces_of_values_are_wrong_though_no_label_shows_one():
    chance = Chance(0)
    rows, truth = addresses(chance, 100, cut_short=0)
    cut_rows, cut_truth = addresses(chance, 100, cut_short=1)
    stagewise = Stagewise(prepare(batch_from(rows + cut_rows), truth, Config(), lambda step: None))
    context = stagewise.training_set.context
    reader = ClaimReader(context.statistics.domains, Config())
    targets = label(context.batch, cut_truth, reader)["a"].contested_targets

    def belief_in_truth(augmentation):
        chosen = Hyperparameters(Regularization(1), augmentation=augmentation)
        return stagewise.design.rivals.softmax(stagewise.held_out_scores(chosen)) @ targets / 100

    assert belief_in_truth(0) < 0.6 < 0.85 < belief_in_truth(0.3)


def test_training_takes_it_up_where_held_out_labels_gain():
    """Only the clusters of one fold have pieces, so the other folds cannot teach them."""
    rows, truth = addresses(Chance(0), 120, cut_short=0)
    batch = batch_from(rows)
    first_fold = {
        batch.cluster_ids[own] for own in labelled_first(batch, truth)[0][:: SETTINGS.folds]
    }
    for wrong in rows[1::2]:
        if wrong["cluster_id"] in first_fold:
            wrong["a"] = wrong["a"].split()[0]
    assert train(batch_from(rows), truth, Config())[1].hyperparameters.augmentation > 0
