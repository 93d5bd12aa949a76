from pathlib import Path

import pytest

from stream_fusion.cli.main import main
from tests.support.command_files import RECORDS


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line beside records.csv, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    Path("records.csv").write_text(RECORDS)

    def run(line, fails=False):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        printed = "".join(capsys.readouterr())
        assert bool(ended.value.code) == fails, (ended.value.code, printed)
        return str(ended.value.code) if fails else printed

    return run
