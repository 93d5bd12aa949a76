import re

import pytest

from tests.support.kafka.harness import run


def check(output):
    model, vote = map(float, re.findall(r"([\d.]+)% of [\d,]+ cells", output))
    assert model > vote
    assert output.count("confidence") == 3
    assert "accepted" in output
    assert "The service holds" in output
    unheld, held = map(float, re.findall(r"([\d.]+)% right", output))
    assert held > unheld
    assert output.endswith("stream-fusion demo --serve\n")


@pytest.mark.long
def test_the_demo_runs_anywhere_on_its_embedded_broker(tmp_path):
    done = run("demo", cwd=tmp_path)
    check(done.stdout)
    assert done.stderr == ""
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_the_demo_runs_on_real_kafka_and_leaves_no_topic(service):
    check(service.run("demo").stdout)
    with service.admin() as admin:
        assert not [topic for topic in admin.list_topics() if topic.startswith(service.name)]
