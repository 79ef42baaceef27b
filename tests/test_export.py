import csv
import io
import json
import shutil

import numpy as np
import pytest
from helpers import refused, shell, sv, write
from hypothesis import given
from hypothesis import strategies as st

from sv_tools.evaluation.tables import Table
from sv_tools.formats.exported_tables import csv_text, latex_text

MISREAD = ["007", "1e5", "1-2", "1.50", "3/4", "12:30", "5%", "(1)", "-3", "123456789012345678", "0xface"]
MISREAD += ["=1+1", "+A1", "-a", "@SUM(A1)", "\t=1", " =1", "'a", "SEPT2", "2-May", "TRUE", "NA", "#N/A"]
PLAIN = ["glds-nap", "f", "8", "1988", "95% interval", "(speakers)", "José", 'a,"b"', "mark2", "none"]
SPECIALS = [r"\input{x}", "a_b&c%d$e#f", "~^<>|", "[1]", "*", "a--b", "!`", "a\n\nb", "^^5cbye"]


def cells(text):
    """Quoted cells as text, and others as numbers."""
    return list(
        csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), quoting=csv.QUOTE_NONNUMERIC)
    )


def labelled(labels):
    return Table("A\ntitle", [["id", "change"], *([label, "-1.50"] for label in labels)])


def test_labels_that_would_be_misread_are_marked_and_numbers_are_not():
    assert cells(csv_text(labelled(MISREAD)))[1:] == [[f"'{label}", -1.5] for label in MISREAD]
    assert cells(csv_text(labelled(PLAIN)))[1:] == [[label, -1.5] for label in PLAIN]
    table = Table("", [["id", "007", "CI"], ["a", "=1+1", "-1.0 to 2.5"], ["b", "+0.5", ""], ["c", "–", "–"]])
    assert cells(csv_text(table)) == [
        ["id", "'007", "CI low", "CI high"],
        ["a", "'=1+1", -1, 2.5],
        ["b", 0.5, "", ""],
        ["c", "", "", ""],
    ]


@given(st.text() | st.text("0123456789e-+=.'\", \n"))
def test_any_label_can_be_recovered_and_starts_no_formula(label):
    cell = cells(csv_text(labelled([label])))[1][0]
    assert cell.removeprefix("'") == label and not cell.lstrip().startswith(tuple("=+-@"))


def test_latex_is_escaped():
    lines = latex_text(labelled([*SPECIALS, "-3"])).splitlines()
    assert lines[:2] == ["% A title", r"\begin{tabular}{lr}"]
    assert [line.removesuffix(r" & $-$1.50 \\") for line in lines[5:-2]] == [
        r"\textbackslash{}input\{x\}",
        r"a\_b\&c\%d\$e\#f",
        r"\textasciitilde{}\textasciicircum{}\textless{}\textgreater{}\textbar{}",
        "{[}1]",
        "{*}",
        "a-{}-b",
        r"!\textasciigrave{}",
        "a  b",
        r"\textasciicircum{}\textasciicircum{}5cbye",
        "-3",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(tmp_path):
    table = latex_text(labelled([*MISREAD, *PLAIN, *SPECIALS, "–", "≥ 2"]))
    write(tmp_path, paper__tex=[r"\documentclass{article}\begin{document}", table, r"\end{document}"])
    shell("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex", cwd=tmp_path)


@pytest.mark.skipif(not shutil.which("ssconvert"), reason="Gnumeric is not installed")
def test_a_spreadsheet_shows_the_labels_as_they_are(tmp_path):
    labels = [label for label in MISREAD + PLAIN if label == label.strip()]
    # Gnumeric guesses that the delimiter is "-" if a minus sign follows the first quoted cell of the data.
    table = Table("", [["id", "count", "change"], *([label, "2", "-1.50"] for label in labels)])
    (tmp_path / "in.csv").write_text(csv_text(table), encoding="utf-8")
    shell("ssconvert", "--recalc", "in.csv", "out.csv", cwd=tmp_path)
    shown = list(csv.reader((tmp_path / "out.csv").read_text(encoding="utf-8").splitlines()))[1:]
    assert [[label, float(value)] for label, _, value in shown] == [[label, -1.5] for label in labels]


def test_an_experiment_and_eval_det_give_the_same_tables(tmp_path):
    rng = np.random.default_rng(0)
    trials = [(f"m{model}", f"t{side}", model == side % 8) for model in range(8) for side in range(24)]
    write(
        tmp_path,
        trials=[f"{model} {side} {'target' if same else 'nontarget'}" for model, side, same in trials],
        **{
            name: [f"{model} {side} {rng.normal(same * gap)}" for model, side, same in trials]
            for name, gap in [("007", 1), ("a_b", 3)]
        },
    )
    files = [tmp_path / name for name in ("trials", "007", "a_b")]
    printed = sv("eval-det", "--json", "--compare", "--resamples=20", "--tables", tmp_path / "one", *files)
    (tmp_path / "results.json").write_text(printed)
    names = [line.rpartition("/")[2] for line in sv("export-tables", tmp_path, tmp_path / "two").split()]
    assert names[::2] == ["all-trials.csv", "costs.csv", "paired-with-007.csv"]
    for name in names:
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()
    header, *rows = cells((tmp_path / "two/all-trials.csv").read_text())
    first, expected = dict(zip(header, rows[0], strict=True)), json.loads(printed)["007"]
    assert first["system"] == "'007"
    assert [first["EER %"], first["95% interval low"], first["95% interval high"]] == pytest.approx(
        [expected["eer"], *expected["intervals"]["eer"]], abs=0.005
    )
    assert cells((tmp_path / "two/paired-with-007.csv").read_text())[1][-4] < 0


def test_an_export_replaces_only_an_earlier_export(tmp_path):
    def audit(*titles):
        tables = [{"title": title, "rows": [["id", "EER"], ["1e5", "2.0"]], "labels": 1} for title in titles]
        return write(tmp_path / "exp", audit__json=[json.dumps({"tables": tables})])

    out = write(tmp_path / "paper", main__tex=["mine"])
    sv("export-tables", audit("../Attacks", "Attacks (f)", "Old"), out)
    assert (out / "attacks-2.csv").read_text() == '"id","EER"\n"\'1e5",2.0\n'
    (out / "attacks.tex").write_text("edited")
    sv("export-tables", audit("Attacks") / "audit.json", out)
    assert [path.read_text() for path in out.glob("attacks.tex.changed-*")] == ["edited"]
    assert "no record of writing it" in refused("export-tables", audit("New", "Main"), out)
    assert sorted(path.name for path in out.glob("*.???")) == ["attacks.csv", "attacks.tex", "main.tex"]
    assert (out / "main.tex").read_text() == "mine\n"


@pytest.mark.parametrize(
    "content", ["", "[]", "{}", '{"a": 1}', '{"tables": [{"title": "t", "rows": [["a"], []], "labels": 1}]}']
)
def test_other_files_are_refused(content, tmp_path):
    assert "neither results.json" in refused("export-tables", tmp_path, tmp_path / "out")
    write(tmp_path, results__json=[content])
    assert "not a whole results.json" in refused("export-tables", tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
