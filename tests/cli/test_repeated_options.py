"""A repeated option never loses a value: all are used, or the command is refused."""

import json
from pathlib import Path

import pytest
import typer
from typer.core import TyperOption

import stream_fusion
from stream_fusion.cli.main import COMMANDS, _load
from stream_fusion.core.errors import FusionError

OVERRIDES = "cluster_id,attribute,value,deleted\n"
FACTS = "extractor,subject,relation,object,deleted\n"
FILES = "--overrides a.csv --overrides b.csv --facts f.csv --facts g.csv"


@pytest.fixture
def files(run):
    Path("people.csv").write_text("cluster_id,record_id,name,city,zip\nc1,1,Ann,Oslo,0150\n")
    Path("a.csv").write_text(OVERRIDES + "c1,name,Anna,\nc1,zip,9999,\nc1,city,Bodo,\n")
    Path("b.csv").write_text(OVERRIDES + "c1,city,Bergen,\nc1,zip,,true\n")
    Path("f.csv").write_text(FACTS + "e1,c1,likes,tea,\ne1,c1,owns,boat,\ne2,c1,owns,boat,\n")
    Path("g.csv").write_text(FACTS + "e1,c1,owns,boat,1\ne2,c1,owns,boat,1\ne2,c1,likes,tea,\n")


def test_all_files_are_read_and_a_later_one_wins(run, files):
    run(f"fuse people.csv {FILES} --out fused.jsonl")
    fused = json.loads(Path("fused.jsonl").read_text())
    assert fused["values"] == {"name": "Anna", "city": "Bergen", "zip": "0150"}
    assert list(fused["facts"]) == ["likes"]
    assert fused["facts"]["likes"][0]["sources_total"] == 2
    explained = run(f"explain c1 people.csv {FILES}")
    assert all(text in explained for text in ("Anna", "Bergen", "tea"))


def test_the_library_takes_lists_of_paths(files):
    [fused] = stream_fusion.fuse(
        "people.csv", overrides=["a.csv", Path("b.csv")], facts=("f.csv", "g.csv")
    )
    assert fused.values == {"name": "Anna", "city": "Bergen", "zip": "0150"}
    assert [verdict.object for verdict in stream_fusion.fuse_facts(["f.csv", "g.csv"])] == ["tea"]


def test_no_repeated_input_is_overwritten(run, files):
    assert "also an input" in run(f"fuse people.csv {FILES} --out a.csv", fails=True)


def test_a_repeat_is_refused_only_if_its_value_differs(run):
    run("fuse records.csv --out a.jsonl --out=a.jsonl")
    assert "--out: this" in run("fuse records.csv --out a.jsonl --out=b.jsonl", fails=True)
    assert "--follow / --no-follow" in run("tail --follow --no-follow", fails=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_takes_all_its_values_or_refuses_them(name, monkeypatch):
    """The command line is only parsed here, so no command runs."""
    commands = []
    monkeypatch.setattr(
        typer.Typer, "__call__", lambda app, *_, **__: commands.append(typer.main.get_command(app))
    )
    _load("cli.main", "main")(name.split())
    command = commands[0]
    for word in name.split():
        command = command.commands[word]
    for parameter in command.params:
        parameter.required = False
    for option in command.params:
        if isinstance(option, TyperOption) and not option.is_flag and not option.multiple:
            flag = option.opts[0]
            with pytest.raises(FusionError, match=f"{flag}.* takes one value") as refused:
                last = {"--below": "1", "--kind": "fact"}.get(flag, "8")
                command.make_context(name, [flag, "7", flag, last])
            assert "7" not in str(refused.value)
