import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_fusion.cli.main import main
from stream_fusion.formats.tables.spreadsheet import FORMULAS, FORMULAS_AND_REWRITES, guard, unguard


@pytest.mark.parametrize("text", ["=1+1", "+47 555", "-2+3", "@SUM(A1)", "\t=1", "'=1", "\uff1d1"])
def test_formulas_are_guarded(text):
    assert guard(text) == f"'{text}"


@pytest.mark.parametrize(
    "text", ["00501", "1.50", "1-2", "2:55 PM", "1E5", "9780073516677", "Mar 1", "TRUE", "(5)"]
)
def test_what_a_spreadsheet_would_rewrite_is_guarded_in_sheets_only(text):
    assert (guard(text), guard(text, FORMULAS_AND_REWRITES)) == (text, f"'{text}")


@pytest.mark.parametrize("text", ["Oslo", "c3", "42", "-7", "0", "1 Elm St", "'90s", "May", ""])
def test_the_rest_is_left_alone(text):
    assert guard(text, FORMULAS_AND_REWRITES) == text


@given(st.text("'=-+ 0e1.aM\n", max_size=6), st.sampled_from([FORMULAS, FORMULAS_AND_REWRITES]))
def test_any_text_reads_back_whole(text, risky):
    assert unguard(guard(text, risky), risky) == text


@pytest.mark.parametrize(("phone", "is_noted"), [("+47 555", True), ("555", False)])
def test_fuse_counts_the_cells_that_get_an_apostrophe(tmp_path, capsys, phone, is_noted):
    (records := tmp_path / "in.csv").write_text(f"cluster_id,phone\na,{phone}\n")
    with pytest.raises(SystemExit):
        main(["fuse", str(records), "--out", str(tmp_path / "out.csv")])
    assert ("runs them: 1." in capsys.readouterr().err) == is_noted
