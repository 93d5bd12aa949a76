import signal

import pytest

from tests.support.kafka.harness import eventually
from tests.support.kafka.soak import FAULTS, Soak, soak

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("kafka_tools")]


def test_every_kind_of_fault_once(tmp_path, capsys):
    soak(tmp_path, seed=7, faults=len(FAULTS), verify_every=4)
    assert "Nothing lost" in capsys.readouterr().out


def test_a_busy_service_moves_to_a_second_broker_with_other_partitions(kafka, tmp_path):
    run = Soak(tmp_path, seed=8, faults=3)
    try:
        run.begin()
        with run.load.flowing():
            run.linger(5, 5)
            run.move_by_backup(None)
            run.linger(1, 1)
        run.restore(kafka)
        with run.load.flowing():
            run.linger(2, 2)
        assert run.verify() > 50
    finally:
        run.close()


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
