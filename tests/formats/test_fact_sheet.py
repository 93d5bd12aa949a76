from stream_fusion.formats.files.fact_files import read_claims


def test_a_sheet_without_its_probabilities_still_labels_the_facts_that_it_listed(tmp_path):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("subject,relation,object,correct,verdict\n'007,zip,'02139,no,accepted\n")
    [label] = read_claims([], [sheet])[1]
    assert (label.subject, label.object, label.correct) == ("007", "02139", False)
