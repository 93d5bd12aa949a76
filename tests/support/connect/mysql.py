"""A MySQL server, a column of each of its own types, and a table of generated customers."""

import json
import os
import random
import shutil
import subprocess

from deploy.kafka.local_kafka import free_port
from tests.support.kafka.harness import eventually

# The connector's user has only what docs/how-to/mysql.md asks for.
_SETUP = """
create database shop;
create user test@'127.0.0.1' identified by 'unused';
grant select, reload, show databases, replication slave, replication client, lock tables
    on *.* to test@'127.0.0.1';
"""


def has_programs():
    return all(map(shutil.which, ("mysqld", "mysql")))


class MySql:
    def __init__(self, folder):
        self.port, self._socket = free_port(), folder / "socket"
        server = ["mysqld", "--no-defaults", f"--datadir={folder / 'data'}"]
        server += [f"--log-error={folder / 'mysql.log'}", *(["--user=root"] * (os.geteuid() == 0))]
        subprocess.run([*server, "--initialize-insecure"], check=True)
        settings = {
            "bind-address": "127.0.0.1",
            "port": self.port,
            "socket": self._socket,
            "mysqlx": "off",
            "skip-name-resolve": "on",
            "sync-binlog": 0,
            "innodb-flush-log-at-trx-commit": 0,
            "sql-mode": "",  # This allows zero dates.
            "default-time-zone": "+02:00",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        self._process = subprocess.Popen([*server, *options])

    def set_up(self):
        eventually(lambda: self.run("select 1", "mysql"))
        self.run(_SETUP, "mysql")

    def run(self, script, database="shop"):
        command = ["mysql", "--no-defaults", f"--socket={self._socket}", "-uroot", "-BNr", database]
        done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def stop(self):
        self._process.kill()
        self._process.wait()


# The type, the value in SQL and as fused, and what `types` must say of it without schemas.
COLUMNS = {
    "yes": ("tinyint(1)", "true", 1, None),
    "small": ("tinyint(1)", "5", 5, None),
    "one_bit": ("bit(1)", "b'1'", True, None),
    "flags": ("bit(10)", "b'0100000101'", "0100000101", "bits(10)"),
    "tier": ("enum('gold', 'a,b')", "'gold'", "gold", None),
    "tags": ("set('a', 'b', 'c')", "'c,a'", "a,c", None),
    "founded": ("year", "1984", 1984, None),
    "staff": ("int", "4200", 4200, None),
    "large": ("int unsigned", "4294967295", 4294967295, None),
    "largest": ("bigint unsigned", "18446744073709551615", "18446744073709551615", "decimal(0)"),
    "price": ("decimal(9, 2)", "-1.5", "-1.50", "decimal(2)"),
    "born": ("date", "'1884-03-12'", "1884-03-12", "days"),
    "ancient": ("date", "'0079-08-24'", "0079-08-24", "days"),
    "no_date": ("date", "'0000-00-00'", None, "days"),
    "no_moment": ("datetime", "'0000-00-00 00:00:00'", None, "milliseconds"),
    "no_stamp": ("timestamp null", "'0000-00-00 00:00:00'", None, None),
    "needed_date": ("date not null", "'0000-00-00'", "1970-01-01", "days"),
    "seen": ("datetime", "'2024-05-01 14:55:00'", "2024-05-01T14:55:00", "milliseconds"),
    "exact": (
        "datetime(6)",
        "'2024-05-01 14:55:00.25'",
        "2024-05-01T14:55:00.250000",
        "microseconds",
    ),
    "stamp": ("timestamp null", "'2024-05-01 14:55:00'", "2024-05-01T12:55:00Z", None),
    "span": ("time", "'-100:30:00'", "-100:30:00", "time(microseconds)"),
    "address": ("json", """'{"city": "Oslo"}'""", {"city": "Oslo"}, "json"),
    "photo": ("blob", "'ab'", r"\x6162", "bytes"),
    "place": ("point", "point(1.5, 2)", "POINT(1.5 2)", None),
    "status": ("varchar(9) default 'new'", "null", None, None),
}
TYPED_VALUES = {name: value for name, (_, _, value, _) in COLUMNS.items() if value is not None}
DECLARED_TYPES = {name: declared for name, (*_, declared) in COLUMNS.items() if declared}
CREATE_TYPED = "create table typed (id bigint unsigned primary key, cluster_id text, {});".format(
    ", ".join(f"{name} {column[0]}" for name, column in COLUMNS.items())
)
CREATE_CUSTOMERS = "create table customers (ID int primary key, CLUSTER_ID text, city text);"


def insert_typed(number):
    values = ", ".join(column[1] for column in COLUMNS.values())
    return f"insert into typed values ({number}, 'typed-{number}', {values});"


def insert_customers(numbers, city):
    rows = ", ".join(f"({number}, 'c{number}', '{city}')" for number in numbers)
    return f"insert into customers values {rows};"


def changes(rows, seed):
    """Statements without end: updates, moves, deletes with inserts, and changes of key."""
    chance, ids = random.Random(seed), list(range(rows))
    for serial in range(rows, 2**31):
        place, roll = chance.randrange(rows), chance.random()
        where = f"where id = {ids[place]};"
        if roll < 0.6:
            yield f"update customers set city = 'City {serial}' {where}"
        elif roll < 0.7:
            yield f"update customers set cluster_id = 'moved-{serial}' {where}"
        elif roll < 0.85:
            ids[place] = serial
            yield f"delete from customers {where} {insert_customers([serial], 'New')}"
        else:
            ids[place] = serial
            yield f"update customers set id = {serial} {where}"


def customers(server):
    """Each row's id and values, by its cluster, in which it is alone."""
    lines = server.run("select json_array(cluster_id, id, city) from customers").splitlines()
    return {name: (str(key), {"city": city}) for name, key, city in map(json.loads, lines)}
