import re
from pathlib import Path

import pytest

import imaging
from imaging.cli.arguments import _commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def test_every_setting_is_in_the_table():
    text = prose(ROOT / "docs/configuration.md")
    assert [key for key in imaging.Settings().flat() if f"`{key}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                name
            )


def test_every_command_option_and_public_name_is_documented():
    index, manual = prose(ROOT / "docs/commands.md"), " ".join(map(prose, ROOT.glob("docs/*.md")))
    commands = _commands()
    options = {
        each for parser in commands.values() for each in re.findall(r"--[a-z-]+", parser.format_help())
    }
    names = re.findall(r" as (\w+)", (ROOT / "imaging/__init__.pyi").read_text("utf-8"))
    assert [name for name in commands if f"`imaging {name}" not in index] == []
    assert [name for name in names if f"`imaging.{name}" not in index] == []
    assert [option for option in options if not re.search(f"{option}(?![a-z-])", manual)] == []
