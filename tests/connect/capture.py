"""Writes the real connector's messages to the fixture that tests/formats/test_debezium.py replays.

Run: .venv/bin/python -m tests.connect.capture
"""

import gzip
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from deploy.kafka.local_kafka import LocalKafka, free_port
from tests.connect.customers import CREATE, FORMS, delete, entities, insert, update
from tests.connect.servers import Connect, Postgres
from tests.kafka.harness import Service, eventually

FIXTURE = Path(__file__).parents[1] / "formats" / "debezium-events.json.gz"
TABLE = "customers"
BEFORE = [insert(TABLE, number) for number in range(6)]
AFTER = [
    update(TABLE, 0, "city = 'Bergen'"),
    delete(TABLE, 1),
    f"begin; {delete(TABLE, 2)} {insert(TABLE, 2, 'Bodo')} end;",
    update(TABLE, 3, "cluster_id = null"),
    update(TABLE, 4, "cluster_id = null"),
    update(TABLE, 4, "cluster_id = 'back'"),
    update(TABLE, 5, "id = 6"),
    update(TABLE, 6, "id = 7"),
    update(TABLE, 7, "city = 'Hamar'"),
    insert(TABLE, 8, "Last", large=False),
]


def messages(service):
    def text(data):
        return data and data.decode()

    found = service.read(f"public.{TABLE}")
    assert any(b"Last" in (message.value() or b"") for message in found)
    return [
        {
            "timestamp": message.timestamp()[1],
            "key": text(message.key()),
            "headers": {name: text(data) for name, data in message.headers() or ()},
            "value": text(message.value()),
        }
        for message in found
    ]


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = LocalKafka(folder / "kafka", free_port())
        kafka.start()
        stack.callback(kafka.stop)
        stack.callback((postgres := Postgres()).stop)
        stack.callback((connect := Connect(folder, kafka.address)).stop)
        postgres.run(CREATE.format(table=TABLE) + "".join(BEFORE))
        services = {form: Service(kafka.address, folder) for form in FORMS}
        for form, service in services.items():
            stack.callback(service.close)
            service.create_topic(f"public.{TABLE}", 1)
            connect.capture(service.name, postgres, [TABLE], FORMS[form][0])
        postgres.run("".join(AFTER))
        captured = {form: eventually(lambda s=s: messages(s)) for form, s in services.items()}
        content = {"entities": entities(postgres, TABLE), "messages": captured}
    FIXTURE.write_bytes(gzip.compress(json.dumps(content).encode(), mtime=0))


if __name__ == "__main__":
    main()
