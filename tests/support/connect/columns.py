"""A column of each of PostgreSQL's types, and the value that it should give."""

from tests.support.connect.customers import AS_JSON

_KEEPS_NULLS = AS_JSON | {"value.converter.replace.null.with.default": "false"}
_PLAIN_INTERVALS = {"interval.handling.mode": None}
# Per form: the connector's settings on top of the shipped ones, and ours.
FORMS = {
    "avro": ({}, {"encoding": "avro"}),
    "json": (_KEEPS_NULLS | _PLAIN_INTERVALS, {}),
    "connect": (_KEEPS_NULLS | {"time.precision.mode": "connect"}, {}),
    "isostring": (_KEEPS_NULLS | {"time.precision.mode": "isostring"}, {}),
    "structured": (_KEEPS_NULLS | {"time.precision.mode": "structured"}, {}),
}

_UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
# The type, the value in SQL and as fused.
COLUMNS = {
    "born": ("date", "1884-03-12", "1884-03-12"),
    "days": ("date[]", "{2026-12-25,NULL,infinity}", ["2026-12-25", None, "infinity"]),
    "seen_at": ("timestamp", "2024-05-01 14:55:00.25", "2024-05-01T14:55:00.250000"),
    "visits_at": ("timestamp[]", '{"1969-05-01 14:55"}', ["1969-05-01T14:55:00"]),
    "zoned": ("timestamptz", "2024-05-01 14:55+02", "2024-05-01T12:55:00.000000Z"),
    "opening_time": ("time", "08:30", "08:30:00"),
    "short_time": ("time(3)", "08:30:00.5", "08:30:00.500000"),
    "times": ("time[]", "{08:30}", ["08:30:00"]),
    "zoned_time": ("timetz", "08:30+02", "06:30:00Z"),
    "notice": ("interval", "2 days 3.5 seconds", "P0Y0M2DT0H0M3.5S"),
    "price": ("numeric(9, 2)", "-1.5", "-1.50"),
    "balance": ("numeric(9, 2)", "1000", "1000.00"),
    "prices": ("numeric(9, 2)[]", "{1.5}", ["1.50"]),
    "exact": ("numeric", "12345678901234567890.125", "12345678901234567890.125"),
    "exacts": ("numeric[]", "{1.25}", ["1.25"]),
    "fee": ("money", "1.5", "1.50"),
    "single": ("real", "0.1", 0.1),
    "doubles": ("float8[]", "{1.5,NaN}", [1.5, "NaN"]),
    "big": ("bigint", "9007199254740993", 9007199254740993),
    "active": ("boolean", "f", False),
    "address": ("jsonb", '{"city": "Oslo"}', {"city": "Oslo"}),
    "documents": ("json[]", '{"[1]"}', [[1]]),
    "pairs": ("hstore", "a=>b", {"a": "b"}),
    "flags": ("bit(10)", "0100000101", "0100000101"),
    "place": ("point", "(1.5,2)", "POINT(1.5 2)"),
    "area": ("polygon", "((0,0),(1,1),(1,0))", "POLYGON((0 0,1 1,1 0,0 0))"),
    "reach": ("circle", "<(1,2),3>", {"center": "POINT(1 2)", "radius": 3.0}),
    "token": ("uuid", _UUID, _UUID),
    "host": ("inet", "192.0.2.1", "192.0.2.1"),
    "span": ("daterange", "[2020-01-01,2021-01-01)", "[2020-01-01,2021-01-01)"),
    "markup": ("xml", "<a/>", "<a/>"),
    "status": ("text default 'new'", None, None),
}
_OTHERWISE = {
    "json": {"notice": "P2DT3.5S"},
    "isostring": {"seen_at": "2024-05-01T14:55:00.25", "short_time": "08:30:00.5"},
    "structured": {"zoned": "2024-05-01T12:55:00+00:00", "zoned_time": "08:30:00+02:00"},
}


def create(table):
    columns = ", ".join(f"{name} {column[0]}" for name, column in COLUMNS.items())
    return (
        "create extension if not exists hstore;"
        f"create table {table} (id int primary key, cluster_id text, {columns});"
    )


def insert(table, number):
    values = ", ".join(f"'{sql}'" if sql else "null" for _, sql, _ in COLUMNS.values())
    return f"insert into {table} values ({number}, 'c{number}', {values});"


def expected(form):
    values = {name: value for name, (_, sql, value) in COLUMNS.items() if sql}
    return values | _OTHERWISE.get(form, {})
