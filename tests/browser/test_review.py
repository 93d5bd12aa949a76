"""The review, by keyboard. Each test filters by an attribute of its own."""

import pytest
from playwright.sync_api import expect

from tests.support.kafka.harness import eventually, record

pytestmark = pytest.mark.browser


def question(page):
    return page.get_by_role("region", name="The question")


def answer(page, *keys):
    page.wait_for_load_state()
    *first, last = keys
    for key in first:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press(last)


def disputed(given, attribute, count):
    names = [f"{attribute}-{number}" for number in range(count)]
    for name in names:
        given(name, crm={attribute: "Red"}, billing={attribute: "Blue"})
    return names


def listed(server, attribute):
    return server.get("/api/review", kind="all", attribute=attribute).json["items"]


def test_each_key_decides_and_the_queue_ends(server, given, visit, audit):
    names = disputed(given, "colour", 5)
    page = visit("/review")
    page.get_by_label("Attribute or relation").fill("Colour")
    answer(page, "Enter")
    expect(page.locator(".heading")).to_contain_text("5 to look at")
    expect(question(page)).to_contain_text(f"colour of {names[0]}")
    expect(page.locator("table.matrix")).to_contain_text("Blue")
    audit(page)

    answer(page, "Enter")
    answer(page, "2", "r", *"jx2", "Enter")  # In a field, keys are only letters.
    expect(page.get_by_role("status")).to_contain_text(f"set colour of {names[1]} to Blue")
    answer(page, "c", *"Green", "Enter")
    answer(page, "j")
    answer(page, "k")
    expect(question(page)).to_contain_text(names[3])
    answer(page, "j")
    answer(page, "x", "Enter")
    expect(question(page)).to_contain_text("That was the last one")
    expect(page.get_by_role("status")).to_contain_text("Applied.")
    audit(page)
    for name, colour in zip(names, ["Red", "Blue", "Green", "Red", None], strict=True):
        server.expect(name, {"colour": colour} if colour else {})
    evidence = server.get("/api/entity", cluster_id=names[1]).json["evidence"]["colour"]
    assert (evidence["steward"], evidence["reason"]) == ("first", "jx2")
    assert [each["cluster_id"] for each in listed(server, "colour")] == [names[3]]


def test_undo_brings_the_question_back(server, given, visit, audit):
    first, _ = disputed(given, "shade", 2)
    page = visit("/review?attribute=shade")
    answer(page, "2", "Enter")
    server.expect(first, {"shade": "Blue"})
    answer(page, "k")
    audit(page)
    answer(page, "u")
    expect(question(page)).to_contain_text(f"shade of {first}")
    expect(question(page)).to_contain_text("Blue")
    assert server.values(first) == {"shade": "Red"}
    answer(page, "e")
    expect(page.get_by_role("region", name="decisions")).to_contain_text(
        "first undid the correction"
    )


def test_two_stewards_get_different_questions(given, visit):
    names = disputed(given, "tint", 2)
    for name, who in zip(names, ["first", "second"], strict=True):
        expect(question(visit("/review?attribute=tint", who))).to_contain_text(name)


def test_the_filters_narrow_the_queue(given, visit, audit):
    given("sure", crm={"tone": "Red"}, billing={"tone": "Red"}, registry={"tone": "Red"})
    page = visit("/review?attribute=tone")
    expect(question(page)).to_contain_text("Nothing to review")
    audit(page)
    page.get_by_label("Confidence below").select_option("100%")
    page.get_by_role("button", name="Filter").click()
    expect(question(page)).to_contain_text("tone of sure")
    page.get_by_label("Show").select_option("Facts")
    page.get_by_role("button", name="Filter").click()
    expect(question(page)).to_contain_text("Nothing to review")


def test_a_contradicted_override_is_confirmed_or_lifted(fusion, server, given, visit):
    names = disputed(given, "hue", 2)
    fusion.produce(
        "overrides", [{"cluster_id": n, "attribute": "hue", "value": "Tan"} for n in names]
    )
    for name in names:
        server.expect(name, {"hue": "Tan"})
    page = visit("/review?attribute=hue&kind=overrides")
    expect(question(page)).to_contain_text("Contradicted override")
    answer(page, "Enter")
    answer(page, "l", "r", *"Stale", "Enter")
    server.expect(names[1], {"hue": "Red"})
    assert server.values(names[0]) == {"hue": "Tan"}
    eventually(lambda: [each["kind"] for each in listed(server, "hue")] == ["cell"])


def test_a_suspended_override_is_put_on_an_entity_or_lifted(fusion, server, given, visit, audit):
    def suspended():
        return [each["cluster_id"] for each in listed(server, "dye") if each["kind"] == "suspended"]

    names = disputed(given, "dye", 2)
    for name in names:
        server.post("/api/overrides", {"cluster_id": name, "attribute": "dye", "value": "Tan"})
        server.expect(name, {"dye": "Tan"})
        fusion.produce("records", record(f"{name}-half", name, "billing", dye="Blue"))
        server.expect(f"{name}-half", {"dye": "Blue"})
    eventually(lambda: suspended() == names)
    page = visit("/review?attribute=dye&kind=overrides")
    expect(question(page)).to_contain_text("Suspended override")
    expect(page.get_by_role("region", name=f"Entity {names[0]}-half")).to_contain_text("Blue")
    audit(page)
    answer(page, "2", "Enter")
    server.expect(f"{names[0]}-half", {"dye": "Tan"})
    assert server.values(names[0]) == {"dye": "Red"}
    answer(page, "l", "Enter")
    eventually(lambda: suspended() == [])
    answer(page, "u")
    expect(question(page)).to_contain_text(f"dye of {names[1]}")
    expect(question(page)).to_contain_text("Lift it")
    answer(page, "l", "Enter")
    eventually(lambda: suspended() == [])


def test_a_doubtful_fact_is_labelled_and_that_is_undone(fusion, server, visit, audit):
    fact = {"subject": "firm", "relation": "owns", "object": "A Mill", "doc": "d7"}
    fusion.produce("facts", [fact | {"extractor": f"e{number}"} for number in (1, 2, 3)])
    eventually(lambda: bool(listed(server, "owns")))
    page = visit("/review?kind=facts&attribute=owns&below=1")
    expect(question(page)).to_contain_text("e2: d7")
    audit(page)
    answer(page, "2", "Enter")
    eventually(lambda: not listed(server, "owns"))
    answer(page, "u")
    expect(question(page)).to_contain_text("A Mill")
    answer(page, "Enter")

    def chance():
        return server.get("/api/entity", cluster_id="firm").json["facts"]["owns"][0]["probability"]

    eventually(lambda: chance() == 1)


def test_every_fifth_question_is_a_spot_check_and_those_give_the_precision(visit, audit):
    page = visit("/review?kind=cells")
    precision = page.get_by_role("region", name="Precision")
    for keys, figure in (["Enter"], "1 of 1 right"), (["c", *"Zzz", "Enter"], "1 of 2 right"):
        for _ in range(4):
            expect(question(page)).not_to_contain_text("Spot check")
            answer(page, "j")
        expect(question(page)).to_contain_text("Spot check")
        answer(page, *keys)
        expect(precision).to_contain_text(figure)
        expect(page.get_by_role("status")).to_contain_text("Applied.")
    expect(precision).to_contain_text("Between 9% and 91%")
    audit(page)
    answer(page, "u")
    expect(question(page)).to_contain_text("drawn at random")
    expect(precision).to_contain_text("1 of 1 right")
