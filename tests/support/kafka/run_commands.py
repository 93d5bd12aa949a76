"""Runs commands on files that a test has written."""

import io
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess

import pytest

from stream_fusion.cli.main import main


def command(service, *arguments, check=True):
    """As `Service.run`, but in this process, which saves a second each."""
    out, errors = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(errors), pytest.raises(SystemExit) as ended:
        main([*map(str, arguments), *service.options])
    error = ended.value.code or ""
    assert not (check and error), error
    return CompletedProcess(arguments, bool(error), out.getvalue(), f"{errors.getvalue()}{error}")


def saved(service, header, *rows):
    (path := service.folder / "file.csv").write_text("\n".join([header, *rows]))
    return path
