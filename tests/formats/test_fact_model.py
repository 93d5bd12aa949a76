import json
from pathlib import Path

import numpy as np
import pytest

from stream_fusion.core.config import Config
from stream_fusion.facts.fuser import FactFuser, FactModel
from stream_fusion.facts.schema import Schema
from stream_fusion.formats.models.fact_model import (
    fact_model_bytes,
    fact_model_from_bytes,
    load_fact_model,
    save_fact_model,
)
from stream_fusion.formats.models.model_folder import ModelFolder
from stream_fusion.values.meaning import Kind
from tests.support.fact_claims import accepted, config, f1, generated, said, trained
from tests.support.model_folders import stored_model

EXAMPLE = Path(__file__).parents[2] / "models" / "facts"
# Never regenerate a released format's folder.
FORMAT_1, FORMAT_2, FORMAT_3 = (Path(__file__).with_name(f"fact-model-{n}") for n in (1, 2, 3))
SCHEMA = Schema(frozenset(["makes"]), {"old": "e1"}, {"owns": Kind("company")})


@pytest.mark.parametrize("make", [trained, lambda: FactModel(SCHEMA)])
def test_a_saved_model_decides_the_same(tmp_path, make):
    save_fact_model(make(), tmp_path)
    before, after = (FactFuser(each, Config()) for each in (make(), load_fact_model(tmp_path)))
    assert after.id == before.id
    assert after.fuse(generated(10)[0], []) == before.fuse(generated(10)[0], [])


def test_the_example_model_opens_and_fuses_strangers():
    fuser = FactFuser(load_fact_model(EXAMPLE), Config())
    claims = [said("a", "Menlo Park", 0.6), said("b", "menlo park ", 0.5), said("c", "Palo Alto")]
    assert accepted(fuser.fuse(claims, [])) == ["Menlo Park"]


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
def test_a_stored_model_gives_the_verdicts_that_it_gave(folder):
    fuser = FactFuser(load_fact_model(folder), Config())
    assert fuser.schema == Schema(frozenset(["founded_in", "headquartered_in"]), {"first": "e1"})
    now = [(each.probability, each.accepted) for each in fuser.fuse(generated(30)[0], [])]
    moves = np.abs(np.subtract(now, json.loads((folder / "verdicts.json").read_text())))
    assert moves.mean(axis=0).max() < 0.01


def test_a_model_is_written_as_the_pinned_one_was(tmp_path):
    save_fact_model(model := load_fact_model(FORMAT_3), tmp_path)
    assert stored_model(tmp_path) == stored_model(FORMAT_3)
    assert model.schema.name_of("HQ") == "headquartered_in"
    assert model.schema.feeds_an_attribute("HQ")


def test_a_model_of_format_1_serves_the_consensus_too():
    extractions, labels = generated(30)
    fuser = FactFuser(load_fact_model(FORMAT_1), config(method="consensus"))
    assert f1(fuser.fuse(extractions, []), labels) > 0.9


def test_a_model_of_format_1_without_labels_keeps_its_settings(tmp_path):
    content = {"single_valued": ["a \xa0b"], "renamed_extractors": {"x": "y"}, "classifiers": None}
    ModelFolder("fact", 1, "train-facts").write(tmp_path, content, {})
    assert load_fact_model(tmp_path) == FactModel(Schema(frozenset(["a b"]), {"x": "y"}))


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2, EXAMPLE], ids=lambda folder: folder.name)
def test_a_model_keeps_its_id_on_its_way_through_the_service(folder):
    model = load_fact_model(folder)
    assert fact_model_from_bytes(fact_model_bytes(model), "").id == model.id
