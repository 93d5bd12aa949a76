"""The generated pages of the manual match the code."""

from docs.generate import render


def test_the_generated_pages_are_up_to_date():
    for path, text in render().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale. Run `make docs`."
