import csv
import gzip
import io
import json
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_fusion.core import limits
from stream_fusion.core.config import AttributeConfig, Columns, Config
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.messages.input_items import parse_record, to_item
from stream_fusion.formats.messages.times import UNDATED, parse_time
from stream_fusion.formats.record_files.record_file import RecordFile, read_batch, read_records
from stream_fusion.formats.record_files.truth_files import read_truth
from stream_fusion.fusion.batching import batch_of, cells_of
from stream_fusion.fusion.changes import Stamp
from stream_fusion.records.rules import recency
from tests.support.stream import latest_records

CLEAN = (
    'cluster_id,source,city,zip\nc1,crm,Oslo,00501\nc1,web,"Bergen, west",\nc2,crm,Tromsø,9008\n'
)
WIDE = ",".join(map(str, range(501)))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="records.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def records_in(path, config=None):
    """In a form that does not depend on the order of rows or the case of names."""
    return sorted(
        (r.source, r.record_id, r.cluster_id, {k.lower(): v for k, v in r.values.items()})
        for r in read_records(path, config or Config())
    )


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_ids_of_rows_never_change(saved):
    assert [change.record_id for change in read_records(saved(CLEAN), Config())] == [
        "adfa55adb79ba73cf429-1",
        "ee284021b42de5fc54f6-1",
        "36fa3248219c4a5b5349-1",
    ]


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", ";").replace("Bergen;", "Bergen,"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("Bergen;", "Bergen,"),
        CLEAN.replace(",", "\t").replace("Bergen\t", "Bergen,"),
        CLEAN.replace(",", "|").replace("Bergen|", "Bergen,"),
        CLEAN.replace(",", ", ").replace("Bergen, ", "Bergen,"),
        CLEAN.replace("cluster_id,source,city,zip", "Cluster ID,SOURCE, City ,ZIP"),
        'Export of "customers, March\n\n' + CLEAN,
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace('west",', 'west"'),
        CLEAN.replace("c2,", "cluster_id,source,city,zip\nc2,"),
        ',cluster_id,source,city,zip\n0,c1,crm,Oslo,00501\n1,c1,web,"Bergen, west",\n'
        "2,c2,crm,Tromsø,9008\n",
        'zip,city,note,source,cluster_id\n9008,Tromsø,,crm,c2\n,"Bergen, west",,web,c1\n'
        "00501,Oslo,,crm,c1\n",
        json_lines(
            {"cluster_id": "c1", "source": "crm", "city": "Oslo", "zip": "00501"},
            {"cluster_id": "c1", "source": "web", "values": {"city": "Bergen, west", "zip": None}},
            [{"Cluster ID": "c2", "source": "crm", "city": " Tromsø", "zip": "9008"}],
        ),
    ],
)
def test_a_file_as_users_save_it_gives_the_same_records_and_ids(saved, variant):
    assert records_in(saved(variant, "variant.csv")) == records_in(saved(CLEAN))


def test_gzip(saved):
    packed = gzip.compress(CLEAN.encode())
    assert records_in(saved(packed, "r.csv.gz")) == records_in(saved(CLEAN))
    with pytest.raises(FusionError, match="cut short"):
        records_in(saved(packed[:-9], "r.csv.gz"))


def test_equal_rows_all_count(saved):
    ids = read_batch(saved("cluster_id,city\n" + "c1,Oslo\n" * 11), Config()).record_ids
    assert sorted(int(name.split("-")[1]) for name in ids) == list(range(1, 12))
    assert ids == sorted(ids)


def test_splink_columns_work_as_they_are(saved):
    path = saved("cluster_id,source_dataset,unique_id,city\ncrm-__-1,crm,1,Oslo\n")
    assert records_in(path) == [("crm", "1", "crm-__-1", {"city": "Oslo"})]


def test_named_columns_free_the_usual_names(saved):
    config = Config(columns=Columns(cluster_id="entity", source="system", record_id="id"))
    path = saved("Entity,system,id,source\ne1,crm,7,referral\n")
    assert records_in(path, config) == [("crm", "7", "e1", {"source": "referral"})]
    with pytest.raises(FusionError, match=r"no column is named 'system'.*'sytem'"):
        records_in(saved("entity,sytem,id\ne1,crm,7\n"), config)


def test_attributes_take_the_configs_spelling(saved):
    config = Config(attributes={"post_code": AttributeConfig(kind="code")})
    batch = read_batch(saved("cluster_id,Post Code,City\nc1,1,Oslo\n"), config)
    assert list(batch.columns) == ["City", "post_code"]


def test_json_keeps_types_and_reads_integer_ids_as_digits(saved):
    values = {"source": "a field", "staff": 12, "tags": ["golf"], "public": True}
    path = saved(json_lines({"cluster_id": 3, "record_id": 17, "values": values}), "r.jsonl")
    assert records_in(path) == [("", "17", "3", values)]


@pytest.mark.parametrize(
    "spelled",
    [
        "2026-03-13 21:05",
        "2026-03-13T22:05:00+01:00",
        "2026-03-13 21:05:00 UTC",
        "2026/03/13 21:05",
        "13/03/2026 21:05",
        "3/13/26 9:05 PM",
        "13.03.2026 21:05:00",
        "13-Mar-2026 21:05",
        "March 13, 2026 9:05pm",
        "46094.878472",
        "1773435900",
        "1773435900000",
    ],
)
def test_spellings_of_a_time(saved, spelled):
    [change] = read_records(saved(f'cluster_id,updated_at\nc1,"{spelled}"\n'), Config())
    assert change.stamp.time == parse_time("2026-03-13T21:05:00Z")


def test_the_column_settles_day_and_month(saved):
    path = saved("cluster_id,updated_at\nc1,01/02/2026\nc1,13/02/2026\n")
    assert next(read_records(path, Config())).stamp.time == parse_time("2026-02-01")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header with the column cluster_id"),
        ("id,city\n1,Oslo\n", "--cluster-column"),
        ("cluster_id,city,city\nc1,a,b\n", "line 1: two columns are named 'city'"),
        ("cluster_id,city\nc1,Oslo\n\nc1,Bergen,west\n", "line 4: cell 3 has no column name"),
        ('cluster_id,city\nc1,"Oslo\nc2,Bergen\n', "line 2: .*Put quotes"),
        ('title\ncluster_id,city\nc1,"a\nb"\n,Oslo\n', "line 5: cluster_id is missing or blank"),
        ("cluster_id,city\nc1,Tromsø\n".encode("cp1252"), "Save it as UTF-8"),
        ("cluster_id,updated_at\nc1,\nc1,01/02/2026\n", "line 3: .*2026-01-02 or 2026-02-01"),
        ("cluster_id,updated_at\nc1,soon\n", "line 2: updated_at is not a time"),
        ("cluster_id,updated_at\nc1,2999-01-01\n", "line 2: .*ahead"),
        ("cluster_id,city\nc1,Oslo\nExported on Monday\n", "line 3: .*a note or a footer"),
        ("cluster_id,staff\nc1,2\nTotal,2\n", "line 3: .*row of totals"),
        ("cluster_id,deleted\nc1,maybe\n", "line 2: deleted must be true or false"),
        ("cluster_id,deleted\nc1,true\n", "line 2: A delete needs the record_id"),
        (f"cluster_id\n{'c' * 600}\n", "line 2: cluster_id is over 512"),
        (f"cluster_id,a\nc1,b\nc1,{'é' * (limits.RECORD_BYTES // 2)}\n", "line 3: The values are"),
        (f"cluster_id,{WIDE}\nc1,{WIDE}\n", "line 2: .*over 500 attributes"),
        (f"cluster_id,{WIDE}\nc1,{WIDE[:-4]}\nc1{',' * 501}x\n", "cluster 'c1' has 501 attributes"),
        ('{"cluster_id": "c1"}\n{oops\n', "line 2: JSON is malformed"),
        ('{"cluster_id": "c1"}\n[1]\n', "line 2: Each line must hold a JSON object"),
        ('{\n"cluster_id": "c1"\n}\n', "line 1: This JSON spreads over lines"),
        ('{"cluster_id": 1.5}\n', "line 1: cluster_id must be text or an integer"),
        ('{"cluster_id": "c1", "a": ' + "[" * 40 + "]" * 40 + "}", "line 1: A value nests"),
    ],
    ids=lambda given: str(given)[:30],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(saved, content, message):
    for read in (read_batch, read_records):
        with pytest.raises(FusionError, match=message):
            read(saved(content), Config())


def test_a_header_alone_is_no_records(saved):
    assert read_batch(saved("cluster_id,city\n"), Config()).cluster_ids == []
    assert records_in(saved("", "empty.jsonl")) == []


ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "cluster_id": st.sampled_from(["c1", "c2", "c10"]),
            "source": st.sampled_from(["", "crm", "web"]),
            "record_id": st.sampled_from(["", "1", "2", "10"]),
            "updated_at": st.sampled_from(["", "2026-01-01", "2026-01-02"]),
            "deleted": st.sampled_from(["", "", "false", "true"]),
            "city": st.sampled_from(["", "Oslo", " Oslo", "Bergen"]),
            "zip": st.sampled_from(["", "00501"]),
        }
    ).filter(lambda row: row["record_id"] or row["deleted"] != "true"),
    min_size=1,
    max_size=14,
)


def laid_bare(batch):
    claims = {name: cells_of(column) for name, column in batch.columns.items() if column.values}
    spans = zip(batch.starts, batch.starts[1:], strict=False)
    by_age = [recency(batch.updated)[start:end].argsort().tolist() for start, end in spans]
    identities = cells_of(batch.sources), batch.record_ids
    return batch.cluster_ids, batch.starts.tolist(), identities, by_age, claims


@settings(max_examples=150)
@given(ROWS, st.booleans())
def test_a_batch_is_what_the_stream_keeps_of_the_files_messages(tmp_path_factory, rows, as_csv):
    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(map(row.get, rows[0]) for row in rows)])
    path = tmp_path_factory.getbasetemp() / "law.txt"
    path.write_text(text.getvalue() if as_csv else json_lines(*rows))

    sent = [to_item(change) for change in read_records(path, Config())]
    received = [parse_record(item, Stamp.in_log("t", 0, n, UNDATED)) for n, item in enumerate(sent)]
    clusters = defaultdict(list)
    for record in sorted(latest_records(received), key=lambda record: record.cluster_id):
        clusters[record.cluster_id].append(record)

    assert len(sent) == len(rows)
    assert laid_bare(read_batch(path, Config())) == laid_bare(batch_of(clusters))


def test_truth_takes_the_records_names_and_a_later_row_wins(saved):
    path = saved("Cluster ID;CITY;zip;note\nc1;Oslo;;x\nc2;;'=1;\nc1;Bergen;;\n")
    truth = read_truth(path, Config(), ["city", "zip"])
    assert truth == {"c1": {"city": "Bergen"}, "c2": {"zip": "=1"}}
    with pytest.raises(FusionError, match=r"none of its columns .* 'phone'"):
        read_truth(path, Config(), ["phone"])


@pytest.mark.parametrize("header", ["entity", "cluster_id"])
def test_truth_has_either_name_for_its_ids_and_no_other_special_column(saved, header):
    config = Config(columns=Columns(cluster_id="entity", source="system"))
    for content in (f"{header},source\nc1,ad\n", json_lines({header: "c1", "source": "ad"})):
        assert read_truth(saved(content), config) == {"c1": {"source": "ad"}}


def test_a_column_that_looks_special_is_pointed_out(tmp_path):
    path = tmp_path / "export.csv"
    path.write_text("Cluster ID,Source System,Customer ID,Last Modified,City\n1,crm,7,2026,Oslo\n")
    notes = RecordFile(path, Config()).notes
    assert [note.split()[-1] for note in notes] == [
        "--source-column.",
        "--record-column.",
        "--time-column.",
    ]
    path.write_text("cluster_id,source,lead_source,city\n1,crm,ad,Oslo\n")
    assert RecordFile(path, Config()).notes == []
