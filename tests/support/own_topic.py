"""A service in memory that reads a user's topics."""

import json

from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.stream.ports import Outgoing
from tests.support.stream import Stream


class OwnTopic(Stream):
    def __init__(self, *names, config=None, **settings):
        """`settings` are those of each topic, and `config` has the other sections."""
        self._names, self._sections = names or ("t",), config or {}
        super().__init__(None, self._config_with(settings))

    def _config_with(self, settings):
        topics = [{"topic": name, "source": "crm"} | settings for name in self._names]
        return parse_config(self._sections | {"topics": topics})

    def reconfigure(self, **settings):
        self.restart(None, self._config_with(settings))
        self.settle()

    def put(self, message, key=None, headers=(), topic="t"):
        value = message and json.dumps(message).encode()
        self.kafka.append(Outgoing(topic, value, key, 0, headers), int(self.clock.now * 1000))
        self.settle()
        return self

    def waits_for(self):
        return self.workers[0].loop.schedule.unavailable

    def dead_letter_details(self):
        return [json.loads(m.value)["detail"] for m in self.messages(self.topics.dead_letters)]
