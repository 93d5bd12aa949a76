import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.models.model_folder import ModelFolder
from stream_fusion.formats.models.record_model import load_record_model, save_record_model
from stream_fusion.formats.record_files.record_file import read_batch
from stream_fusion.formats.record_files.truth_files import read_truth
from stream_fusion.records.domains import Domain
from stream_fusion.records.evaluation import evaluate
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.records.training.trainer import train
from stream_fusion.samples.records import generate_records
from stream_fusion.values.meaning import Kind
from tests.support.batches import batch_from, ranked, truth_from
from tests.support.model_folders import stored_model

EXAMPLE = Path(__file__).parents[2] / "models/records"
# Never regenerate a released format's folder.
FORMAT_1, FORMAT_2, FORMAT_3 = (Path(__file__).parent / f"record-model-{n}" for n in (1, 2, 3))


def test_a_saved_model_ranks_the_same_and_holds_no_value(tmp_path):
    rows, truth = generate_records(40, seed=0)
    model, _ = train(batch_from(rows), truth_from(truth), Config(constraints=("zip -> city",)))
    save_record_model(model, tmp_path)
    loaded = load_record_model(tmp_path)
    assert loaded.id == model.id
    one_cluster = [row | {"cluster_id": "c"} for row in rows[:20]]
    assert ranked(one_cluster, "city", loaded) == ranked(one_cluster, "city", model)

    content, arrays = loaded.pack()
    stored = json.dumps(content).encode() + b"".join(array.tobytes() for array in arrays.values())
    values = {row[name].lower() for row in truth for name in ("company", "city", "zip", "phone")}
    assert not [value for value in values if value.encode() in stored.lower()]


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2, FORMAT_3], ids=lambda folder: folder.name)
def test_a_stored_model_still_opens_and_keeps_its_accuracy(folder):
    """The first folder also holds generated companies that no model learnt from."""
    batch = read_batch(FORMAT_1 / "records.csv.gz", Config())
    truth = read_truth(FORMAT_1 / "truth.csv.gz", Config(), batch.columns)
    overall = Outcomes.join(evaluate(load_record_model(folder), batch, truth, Config()).values())
    assert overall.precision > 0.93 > overall.vote_precision
    assert overall.calibration_error < 0.03


def test_a_model_is_written_as_the_pinned_one_was(tmp_path):
    save_record_model(load_record_model(FORMAT_2), tmp_path)
    assert stored_model(tmp_path) == stored_model(FORMAT_3)


def test_a_model_of_format_2_keeps_what_it_learned_of_values(tmp_path):
    content = json.loads((FORMAT_2 / "model.json").read_text())["content"]
    attribute = content["attributes"][0]
    attribute["domain"] = {
        "kind": {"name": "time", "pads_years": True},
        "dummies": [1],
        "source_dummies": {"crm": [2]},
        "has_misfits": False,
        "news": [0.9, 0.9, 0.6, 0.6],
    }
    with np.load(FORMAT_2 / "arrays.npz") as arrays:
        ModelFolder("record", 2, "train").write(tmp_path, content, dict(arrays))
    assert load_record_model(tmp_path).statistics.domains[attribute["name"]] == Domain(
        Kind("time", pads_years=True),
        placeholders=(1,),
        source_placeholders={"crm": (2,)},
        checks_kind=False,
        change_chances=(0.9, 0.9, 0.6, 0.6),
    )


def test_the_example_model_works_on_the_sample():
    rows, truth = generate_records(300, seed=7)
    outcomes = evaluate(load_record_model(EXAMPLE), batch_from(rows), truth_from(truth), Config())
    overall = Outcomes.join(outcomes.values())
    assert overall.precision > 0.92 > overall.vote_precision
    assert overall.calibration_error < 0.03


def cut_short(folder):
    (folder / "arrays.npz").write_bytes((folder / "arrays.npz").read_bytes()[:100])


def make_newer(folder):
    manifest = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(manifest | {"format": 99}))


@pytest.mark.parametrize(
    ("damage", "problem"),
    [(shutil.rmtree, "is missing"), (cut_short, "cut short"), (make_newer, "newer format")],
)
def test_an_unusable_folder_says_why(tmp_path, damage, problem):
    folder = Path(shutil.copytree(EXAMPLE, tmp_path / "model"))
    damage(folder)
    with pytest.raises(FusionError, match=problem):
        load_record_model(folder)


def test_scoring_imports_neither_scipy_nor_scikit_learn():
    modules = "stream_fusion.formats.models.record_model, stream_fusion.records.scorer"
    code = f"import sys, {modules}; assert not {{'scipy', 'sklearn'}} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
