"""What `erase` lists of other entities, before and after the erasure."""

from stream_fusion.engine.entities.erasure_leftovers import leftovers
from stream_fusion.engine.routing import ENTITIES
from tests.support.identity_service import Service


def test_it_lists_what_outlasts_the_erasure_until_that_is_taken_back():
    service = Service(partitions=4, workers=2)

    def found():
        changelog = service.messages(service.topics.changelogs[ENTITIES])
        entries = ((message.key, message.value) for message in changelog if message.key)
        return leftovers(entries, ["jane"], {("", "1")})

    service.record("b", 1, 2, 3, x=1).override("b", "555").assign("jane", 1)
    service.override("jane", "777").fact("jane", "jane").fact("b", "jane").fact("c", "Other")
    expected = [("Fact", "owns", "b"), ("Override", "phone", "b")]
    assert found() == expected
    assert (service.erase("jane").phones()["b"], found()) == ("555", expected)
    service.override("b").fact("b", "jane", deleted=True)
    assert found() == []
