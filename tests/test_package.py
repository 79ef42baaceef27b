import ast
import os
import re
import sys
import zipfile

import pytest
from helpers import ENV, ROOT, refused, shell

from sv_tools import Verifier
from sv_tools.formats.store import FORMAT

LAYERS = [
    ["acoustic", "backend", "evaluation", "runners"],
    ["tokens"],
    ["formats"],
    ["corpora"],
    ["stages"],
    ["experiment"],
    ["api", "casework"],
    ["cli"],
]


def test_imports_point_one_way():
    level = {package: number for number, layer in enumerate(LAYERS) for package in layer}
    for path in ROOT.glob("sv_tools/*/**/*.py"):
        own = path.relative_to(ROOT).parts[1]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sv_tools."):
                other = node.module.split(".")[1]
                assert other == own or level.get(other, -1) < level[own], (path, node.module)


def test_numeric_code_names_no_flag():
    for package in ("acoustic", "backend", "evaluation", "tokens"):
        for path in ROOT.glob(f"sv_tools/{package}/*.py"):
            assert not re.findall(r"\s--[a-z]+", path.read_text()), path


def test_help_imports_nothing_heavy_and_completion_works():
    assert "numpy" not in shell(sys.executable, "-X", "importtime", "-m", "sv_tools", "train-nap", "--help")
    completing = {
        "_SV_TOOLS_COMPLETE": "bash_complete",
        "COMP_WORDS": "sv-tools train-nap --cor",
        "COMP_CWORD": "2",
    }
    assert "--corank" in shell("sv-tools", env=ENV | completing)


def test_the_wheel_holds_recipes_and_models_and_needs_no_cache(speech, tmp_path):
    shell(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--wheel-dir",
        tmp_path,
        ROOT,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed := tmp_path / "site")
    assert "torch" not in "".join(
        line
        for line in next(installed.glob("*/METADATA")).open()
        if line.startswith("Requires") and "extra" not in line
    )
    for package in installed.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()  # not a folder, so even root can cache nothing here
    homeless = ENV | {"PYTHONPATH": str(installed), "HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    assert str(installed) in shell(
        sys.executable, "-c", "from sv_tools.resources import SHARE; print(SHARE)", env=homeless, cwd=tmp_path
    )
    shell("sv-tools", "init", "mine", env=homeless, cwd=tmp_path)
    recipe = ["mine/recipes/jackknife/run.sh", "--data", speech, "--exp=exp", "--systems=phone-llr2"]
    assert "phone-llr2.calibrated" in shell(*recipe, env=homeless, cwd=tmp_path)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_system_folder_gives_the_scores_that_it_gave(version, tmp_path):
    stored = ROOT / "tests/stored"
    zipfile.ZipFile(stored / f"format-{version}.zip").extractall(tmp_path)
    verifier, files = Verifier(tmp_path / "system"), [tmp_path / "test.flac", tmp_path / "test.ctm"]
    expected = ast.literal_eval((tmp_path / "expected.txt").read_text())
    for _ in range(2):
        verdict = verifier.verify("enrolled", files)
        assert verdict.scores | {"ratio": verdict.unbounded_log10_lr} == pytest.approx(expected, abs=0.02)
        assert any("lacks the checks" in note for note in verdict.notes) == (version < 3)
        verifier.enroll("enrolled", [tmp_path / "enrol.flac", tmp_path / "enrol.ctm"], replace=True)


@pytest.mark.parametrize("pattern", ["stages/count*/indptr.npy", "stages/train-nap*/gains.npy"])
def test_damage_to_a_folder_without_hashes_gives_no_crash_and_no_nan(pattern, tmp_path):
    zipfile.ZipFile(ROOT / "tests/stored/format-2.zip").extractall(tmp_path)
    for path in (tmp_path / "system").glob(pattern):
        path.write_bytes(path.read_bytes()[:-4] + b"\xff" * 4)  # −1, or NaN
    files = [tmp_path / "test.flac", tmp_path / "test.ctm"]
    assert "damaged" in refused("verify", tmp_path / "system", "enrolled", *files)


def test_compiled_loops_come_from_the_cache_without_loading_the_compiler(tmp_path):
    program = """
import sys, numpy
from sv_tools.backend.sparse_products import mirror
mirror(square := numpy.tril(numpy.ones((3, 3), numpy.float32)), 0, 3)
print(square.sum(), len(mirror.stats.cache_hits), "numba.np.arraymath" in sys.modules)
mirror(square := numpy.tril(numpy.ones((2, 2))), 0, 2)  # other types are still compiled after a hit
print(square.sum())
"""
    env = ENV | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first = shell(sys.executable, "-c", program.rpartition("mirror(")[0], env=env)
    assert first.split() == ["9.0", "0", "True"]
    assert shell(sys.executable, "-c", program, env=env).split() == ["9.0", "1", "False", "4.0"]
