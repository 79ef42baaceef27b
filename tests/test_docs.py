import re

import pytest
from helpers import ROOT, shell, sv

from sv_tools.cli import SUMMARIES
from sv_tools.stages.registry import STAGES


def test_the_walk_throughs_run(tmp_path):
    sv("init", tmp_path)
    said = ""
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("walkthroughs.md", "casework.md"))
    # Both pages make the same corpus first, and once is enough.
    for language, code in dict.fromkeys(re.findall(r"```(sh|python)\n(.*?)```", pages, re.DOTALL)):
        said += shell(*(["bash", "-euc"] if language == "sh" else ["python", "-c"]), code, cwd=tmp_path)
    for expected in (
        "Paired with glds",
        "Paired with theirs",
        "Decision: accept",
        "For the claim",
        "Most exposed",
        "1     suspect",
        "each stretch scored by itself",
    ):
        assert expected in said
    report = (tmp_path / "report.html").read_text()
    assert "hedge" in (tmp_path / "data/demo/audio/synthetic00-2.txt").read_text()
    assert "&lt;other&gt;" in report and not re.search(r"\bhedge\b", report + said)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]+))?\)", page.read_text()):
            assert (page.parent / path).exists(), (page, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", (page.parent / path).read_text())
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page, anchor)


def test_the_manual_names_every_stage_and_system():
    assert [name for name in STAGES if f"`{name}`" not in (ROOT / "docs/commands.md").read_text()] == []
    assert [
        path
        for path in ROOT.glob("conf/systems/*")
        if f"`{path.stem}`" not in (ROOT / "docs/your-data.md").read_text()
    ] == []


@pytest.mark.parametrize("command", SUMMARIES)
def test_help(command):
    assert SUMMARIES[command].split()[0] in sv(command, "--help")
