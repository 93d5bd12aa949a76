from pathlib import Path

import pytest

RECORDS = "cluster_id,source,ssn,phone,phone_no\nc1,crm,1,555,\nc1,leads,2,,556\n"


@pytest.mark.parametrize("command", ["fuse r.csv --out f.jsonl", "explain c1 r.csv"])
@pytest.mark.parametrize(
    ("setting", "meant"),
    [
        ("attributes.ssn_no.ignore = true", "ssn"),
        ("sources.lead.ignore = true", "leads"),
        ('sources.leads.ignore = ["phone"]', "phone_no"),
        ('sources.leads.ignore = ["phone_no"]', None),
    ],
)
def test_an_ignore_that_matches_nothing_gets_the_close_name(run, command, setting, meant):
    Path("r.csv").write_text(RECORDS)
    Path("c.toml").write_text(setting)
    printed = " ".join(run(f"{command} --config c.toml").split())
    assert (f"Did you mean {meant!r}?" in printed) == ("ignores nothing" in printed) == bool(meant)
