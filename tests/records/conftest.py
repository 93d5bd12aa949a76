import pytest

from stream_fusion.core.config import Config
from stream_fusion.records.training.trainer import train
from stream_fusion.samples.records import generate_records
from tests.support.batches import batch_from, truth_from


@pytest.fixture(scope="session")
def trained():
    """A model of generated companies, and its report."""
    rows, truth = generate_records(300, seed=1)
    return train(batch_from(rows), truth_from(truth[:200]), Config(constraints=("zip -> city",)))


@pytest.fixture(scope="session")
def model(trained):
    return trained[0]
