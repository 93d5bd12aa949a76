"""A fixture that runs commands against a service, in the test's own process."""

import pytest

from stream_fusion.cli.main import main


@pytest.fixture
def run(service, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        with pytest.raises(SystemExit) as ended:
            main([*line.split(), *service.options])
        printed = "".join(capsys.readouterr())
        assert bool(ended.value.code) == fails, (ended.value.code, printed)
        return str(ended.value.code) if fails else printed

    return run
