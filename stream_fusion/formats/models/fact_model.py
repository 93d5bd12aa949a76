"""Save and load a fact model. The manifest holds it, with each array replaced by its name."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_fusion.core.group_index import Numbers
from stream_fusion.facts.acceptance import Calibration
from stream_fusion.facts.fuser import FactModel
from stream_fusion.facts.text_features import HALF
from stream_fusion.formats.models.model_folder import Arrays, ModelFolder
from stream_fusion.values.folding import caseless

# Format 1 never calibrated the consensus. This is about what training finds on public data.
_USUAL_CONSENSUS = Calibration((-2.4, 0.4, 4.2), (-9.4, -0.6, 2.0), cut=0.29)


def _from_format_1(old: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Convert a stored fact model from format 1 to format 2."""
    single_valued = list(map(caseless, old["single_valued"]))
    schema = {"single_valued": single_valued, "renamed": old["renamed_extractors"]}
    if not (parts := old["classifiers"]):
        return {"schema": schema}, arrays
    classifier, layout = parts["scorer"], parts["stack"]["layout"]
    layout["relations"] = list(map(caseless, layout["relations"]))
    # The anchors made nearly all of its score of the consensus.
    names = classifier["signals"]
    classifier["features"] = ["share of anchors" if name == "consensus" else name for name in names]
    classifier["forest"]["feature"] = classifier["forest"]["signal"]
    wording = arrays[parts["wording"]]  # It had no weights for single words.
    arrays[parts["wording"]] = np.insert(wording, -1, np.zeros(HALF, wording.dtype))
    slope, intercept = classifier["calibration"]
    calibration = Calibration.line(slope, intercept, parts["cut"])
    learnt = parts | {
        "method": "classifier",
        "calibrations": {"consensus": _USUAL_CONSENSUS, "classifier": calibration},
        "classifier": classifier,
    }
    return {"schema": schema, "learnt": learnt}, arrays


_FOLDER = ModelFolder("fact", version=2, command="train-facts", migrations=(_from_format_1,))


def save_fact_model(model: FactModel, folder: Path) -> None:
    """Write a fact model to a folder."""
    arrays: Arrays = {}

    def set_aside(array: Numbers) -> str:
        name = f"array{len(arrays)}"
        arrays[name] = array
        return name

    _FOLDER.write(
        folder, msgspec.to_builtins(model, enc_hook=set_aside, order="deterministic"), arrays
    )


def load_fact_model(folder: Path) -> FactModel:
    """Read a fact model from a folder, upgrading an older format."""
    content, arrays = _FOLDER.read(folder)
    return msgspec.convert(content, FactModel, dec_hook=lambda _, name: arrays[name])
