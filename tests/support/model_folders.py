import json

import numpy as np


def stored_model(folder):
    """All that a model's folder holds but the checksum, which depends on the compressor."""
    with np.load(folder / "arrays.npz") as packed:
        arrays = {name: (each.dtype, each.shape, each.tobytes()) for name, each in packed.items()}
    return json.loads((folder / "model.json").read_text()) | {"checksum": None}, arrays
