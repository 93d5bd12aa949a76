"""Configs that ignore something, and shorthands for testing them."""

import json

from stream_fusion.formats.config.config_file import parse_config

SECRET = "s3cret"
FEEDS = {"facts": {"attributes": {"Has SSN": "ssn"}}}
NO_SSN = FEEDS | {"attributes": {"ssn": {"ignore": True}}}
NO_LEADS = {"sources": {"leads": {"ignore": True}}}


def send(stream, topic, *items):
    stream.produce(topic, json.dumps(items).encode())
    stream.settle()


def restart(stream, config):
    stream.restart(config=parse_config(config))
    stream.settle()
