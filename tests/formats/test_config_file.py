import pytest

from stream_fusion.core.config import AttributeConfig, Config, TopicConfig
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.config.config_file import load_config
from stream_fusion.records.config_lookup import ConfigLookup
from stream_fusion.records.ignored import IgnoredClaims


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "fusion.toml").write_text(text)
        return load_config(tmp_path / "fusion.toml")

    return load


def test_no_file_gives_the_defaults():
    assert load_config(None) == Config()


def test_settings_are_read(load):
    config = load("""\ufeff
        attributes.tier = {rule = "source_priority", sources = ["crm"]}
        groups.address = ["street", "city"]
        topics = [{topic = "t", source = "s", record_id = ["tenant", "id"]}]
    """)
    assert config.attributes == {"tier": AttributeConfig("source_priority", ("crm",))}
    assert config.groups == {"address": ("street", "city")}
    assert config.topics == (TopicConfig("t", "s", record_id=("tenant", "id")),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule = ", "not valid TOML"),
        ("[atributes]", "'atributes' is unknown. Did you mean 'attributes'.*Allowed: constraints"),
        ("attributes.a.rules = 1", "attributes.a: 'rules' is unknown.*rule, sources, values, kind"),
        (
            'attributes.a.rule = "latest"',
            "attributes.a.rule: .*source_priority, newest, oldest.*union",
        ),
        ('attributes.a.kind = "colour"', "attributes.a.kind: .*text, exact, name"),
        ('attributes.a = "newest"', "attributes.a: Expected table, got str"),
        ('attributes.a.rule = "source_priority"', "needs sources"),
        ('attributes.a.sources = ["crm"]', "no effect without"),
        ('attributes.a.sources = "crm"', "attributes.a.sources: Expected array"),
        ('groups.g = ["a"]', "two attributes or more"),
        ('groups = {g = ["a", "b"], h = ["b", "c"]}', "groups.h: 'b' is already in the group 'g'"),
        ('groups.g = ["a", "b"]\nattributes.a.rule = "newest"', "'a' also has a rule"),
        ('groups.g = ["A", "b"]\nattributes.a.kind = "text"', "name one attribute"),
        ('attributes.a.rule = ["newest", "latest"]', r"a.rule\[2\]: 'latest' is unknown"),
        ('attributes.a.rule = ["union", "newest"]', "Give it alone"),
        ('attributes.a.rule = "prefer"', "needs values"),
        ("attributes.a.values = [1]", "no effect without"),
        ("attributes.a.valid.minimum = 1", "valid: 'minimum' is unknown.*min, max, pattern"),
        ('attributes.a.valid.min = "low"', "valid.min: 'low' has no order"),
        ("attributes.a.valid = {min = 2026-01-02, max = 2026-01-01}", "min is above max"),
        ('attributes.a.valid.pattern = "("', "no regular expression"),
        ('attributes.a.locale = "xx_YY"', "a.locale: 'xx_YY' is unknown"),
        ('sources.s.locale = "German"', "sources.s.locale"),
        ('sources.s.ignore = "a"', "sources.s.ignore: Expected bool | array"),
        ('groups.g = {rule = "newest"}', "attributes is missing"),
        ('groups.g = {attributes = ["a", "b"], follow = "c"}', "not among its attributes"),
        ('groups.g = {attributes = ["a", "b"], rule = "max"}', "let the group follow"),
        ('constraints = ["zip ->"]', "zip ->"),
        ('topics = [{topic = "t"}]', r"topics\[1\]: source is missing"),
        ('topics = [{topic = "t", source = "s", record_id = []}]', "record_id is empty"),
        ('topics = [{topic = "t", source = "s", format = "avro"}]', "Allowed: json, debezium"),
        ('topics = [{topic = "t", source = "a"}, {topic = "t", source = "b"}]', "listed 2 times"),
    ],
)
def test_a_bad_setting_is_named_with_what_is_allowed(load, text, message):
    with pytest.raises(FusionError, match=f"(?s)fusion.toml: .*{message}"):
        load(text)


def test_settings_are_found_under_any_spelling_of_the_name(load):
    config = load("attributes.tax_id.kind = 'text'\nsources.web_shop.ignore = ['tax_id']")
    lookup, ignored = ConfigLookup(config), IgnoredClaims.of(config)
    assert lookup.attribute("Tax ID").kind == "text"
    assert lookup.attribute("tax") == AttributeConfig()
    assert ignored.has_claim("WebShop", "Tax ID")
    assert not ignored.has_claim("WebShop", "tax")
    assert not ignored.has_claim("web", "tax_id")


def test_a_source_that_is_spelled_twice_keeps_the_settings_of_both(load):
    config = load("""
        sources.crm.ignore = ["phone"]
        sources.CRM = { ignore = ["fax"], locale = "de_DE" }
        sources.leads.ignore = true
        sources.Leads.locale = "en_US"
    """)
    ignored = IgnoredClaims.of(config)
    assert ignored.has_claim("crm", "phone") and ignored.has_claim("crm", "fax")
    assert ConfigLookup(config).locale("crm") == "de_DE"
    assert ignored.has_source("Leads")
