from contextlib import ExitStack

import pytest

from tests.support.connect.servers import SHIPPED, Connect, Postgres, Registry, postgres_programs


@pytest.fixture(scope="session")
def servers():
    with ExitStack() as stack:
        yield lambda server: (stack.callback(server.stop), server)[1]


@pytest.fixture(scope="session")
def postgres(servers):
    if not postgres_programs():
        pytest.skip("This needs PostgreSQL's server programs.")
    server = servers(Postgres())
    server.run((SHIPPED / "tables.sql").read_text())
    return server


@pytest.fixture(scope="session")
def registry(servers, kafka_tools, tmp_path_factory):
    return servers(Registry(tmp_path_factory.mktemp("registry")))


@pytest.fixture(scope="session")
def connect(servers, kafka, postgres, registry, tmp_path_factory):
    """With the shipped source and sink, as Compose starts it."""
    connectors = SHIPPED / "source.json", SHIPPED / "sink.json"
    folder = tmp_path_factory.mktemp("connect")
    return servers(Connect(folder, kafka, postgres, registry, connectors))


@pytest.fixture
def own_worker(service, registry, tmp_path):
    def start(config, *options, **how):
        (path := tmp_path / "fusion.toml").write_text(config)
        options = options or ("--schema-registry", registry.confluent_url)
        return service.worker("--config", path, *options, **how)

    return start
