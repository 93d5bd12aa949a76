"""The page of one dead letter."""

from contextlib import closing

from tests.support.kafka.harness import Service, eventually, record
from tests.support.server import Server


def test_the_config_says_in_which_column_an_erased_id_is_found(kafka, tmp_path):
    with closing(Service(kafka, tmp_path)) as service:
        service.create_topic("crm", 1)
        (config := tmp_path / "fusion.toml").write_text(
            f'[[topics]]\ntopic = "{service.topic("crm")}"\nsource = "crm"\n'
            'cluster_id = "household"'
        )
        service.worker("--config", config).ready()
        service.produce("records", record("48", "a", x=1))
        # The row has no record id, and only the config makes its number an id.
        service.produce("crm", {"household": 48, "name": "Zqxjkv"})
        [letter] = eventually(lambda: service.read("dead-letters", "read_committed") or False)
        with closing(Server(service, "--config", config)) as server:

            def page():
                return server.get("/dead-letter", partition=0, offset=letter.offset()).text

            eventually(lambda: "Zqxjkv" in page())
            service.produce("clusters", {"cluster_id": "48", "erased": True})
            eventually(lambda: "withheld" in page())
            assert "Zqxjkv" not in page()
