import signal

import pytest

from tests.kafka.harness import eventually
from tests.kafka.soak import FAULTS, Soak, soak

pytestmark = pytest.mark.usefixtures("kafka_tools")


def test_every_kind_of_fault_once(tmp_path, capsys):
    soak(tmp_path, seed=7, faults=len(FAULTS), verify_every=4)
    assert "Nothing lost" in capsys.readouterr().out


def test_the_verifier_catches_lost_changes(tmp_path):
    run = Soak(tmp_path, seed=7, faults=2, defects=["lose-forwards"])
    try:
        run.begin()
        with run.load.flowing():
            run.linger(3, 3)
            for worker in run.workers:
                worker.stop(signal.SIGKILL)
        run.workers.clear()
        run.defects = []
        run.begin()
        eventually(run.service.drained)
        with pytest.raises(AssertionError, match=r"\d+ wrong"):
            run.verify(seconds=3)
    finally:
        run.close()
