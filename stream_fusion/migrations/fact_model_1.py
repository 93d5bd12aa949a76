"""Converts a stored fact model of format 1 to format 2."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_fusion.facts.acceptance import Calibration
from stream_fusion.facts.text_features import HALF
from stream_fusion.values.folding import caseless

Arrays = dict[str, NDArray[Any]]

# Format 1 never calibrated the consensus. This is about what training finds on public data.
_USUAL_CONSENSUS = Calibration((-2.4, 0.4, 4.2), (-9.4, -0.6, 2.0), cut=0.29)


def upgrade(old: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Return the model's content and arrays as format 2 has them."""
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
