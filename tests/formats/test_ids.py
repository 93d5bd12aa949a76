"""Ids that would make one of many."""

import pytest

from stream_fusion import FusionError, fuse
from stream_fusion.core.errors import InvalidItem
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.messages.ids import NO_ENTITY, check_ids
from stream_fusion.formats.messages.input_items import parse_record
from stream_fusion.fusion.changes import Stamp
from tests.support.own_topic import OwnTopic

NAMES = "Ann", "Bob", "Cy"
DOUBTFUL = ["NULL", "null", "NA", "N/A", "nan", "None", "<NA>", "\\N", "#N/A", "-1", "-1.0"]
DOUBTFUL += ["4.00012E+15", "4,00012E+15", "1e+16", "4.00012E15"]


def saved(tmp_path, text):
    (tmp_path / "records.csv").write_text(text)
    return tmp_path / "records.csv"


@pytest.mark.parametrize("field", ["cluster_id", "record_id"])
@pytest.mark.parametrize("doubtful", DOUBTFUL)
def test_a_placeholder_is_no_id_until_the_config_says_so(tmp_path, field, doubtful):
    rows = [{"cluster_id": name, "record_id": name} | {field: doubtful} for name in NAMES]
    lines = "".join(f"{row['cluster_id']};{row['record_id']};x\n" for row in rows)
    path = saved(tmp_path, f"cluster_id;record_id;name\nc0;r0;x\n{lines}")
    with pytest.raises(FusionError, match=rf"line 3: {field} is .* add real_ids = "):
        fuse(path)
    assert len(fuse(path, config={"real_ids": [doubtful]})) == 2

    change = parse_record(rows[0] | {"values": {}}, Stamp.in_log("t", 0, 0, 0))
    with pytest.raises(InvalidItem, match="real_ids"):
        check_ids(change, ())
    check_ids(change, [doubtful])


def test_the_remedy_is_valid_toml():
    with pytest.raises(FusionError, match=r'real_ids = \["\\\\N"\]'):
        fuse([{"cluster_id": "\\N", "x": 1}])


def test_numbers_facts_and_deletes():
    with pytest.raises(FusionError, match="row 1: cluster_id is '-1'"):
        fuse([{"cluster_id": -1, "x": 1}])
    fact = {"extractor": "e", "subject": "NULL", "relation": "r", "object": "o"}
    with pytest.raises(FusionError, match="subject is 'NULL'"):
        fuse([{"cluster_id": "c", "x": 1}], facts=[fact])
    ordinary = [{"cluster_id": name, "x": 1} for name in (0, "4e15", "Nan-1", "-12", "nullable")]
    assert len(fuse([*ordinary, {"cluster_id": "NULL", "record_id": "NULL", "deleted": True}])) == 5


@pytest.mark.parametrize("own", ["source", "record_id", "Source"])
def test_splinks_columns_outrank_the_datas_own(tmp_path, own):
    text = f"cluster_id,source_dataset,unique_id,{own},name\nc1,crm,1,web,Ann\nc2,shop,1,web,Bob\n"
    fused = fuse(saved(tmp_path, text + "c3,shop,2,web,Cy\n"))
    assert [record.values for record in fused] == [{own: "web", "name": name} for name in NAMES]
    assert fused[0].evidence["name"].records[0].source == "crm"


def test_two_columns_that_could_identify_a_record_are_not_guessed_between(tmp_path):
    path = saved(tmp_path, "cluster_id,unique_id,record_id,name\nc1,1,7,Ann\nc2,2,7,Bob\n")
    with pytest.raises(FusionError, match=r"line 3: .* --record-column"):
        fuse(path)
    assert len(fuse(path, config={"columns": {"record_id": "unique_id"}})) == 2


def test_no_entity_can_get_the_id_of_the_golden_topics_filler():
    (detail,) = OwnTopic().put({"id": 1, "cluster_id": NO_ENTITY, "x": 1}).dead_letter_details()
    assert "stands for a missing id" in detail
    with pytest.raises(FusionError, match="is reserved"):
        parse_config({"real_ids": [NO_ENTITY]})
