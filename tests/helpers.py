import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

from sv_tools.backend.nap import Nap
from sv_tools.backend.vectors import Vectors
from sv_tools.cli import cli
from sv_tools.options import taken_from
from sv_tools.stages.train_nap import TrainNap

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
JACKKNIFE = ROOT / "recipes/jackknife/run.sh"
ENV = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="other projects' sample files are not beside this checkout"
)


def sv(*words):
    """Run a command in this process, and return what it printed."""
    result = CliRunner().invoke(cli, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def refused(*words):
    """Run a command that must fail cleanly, and return its message."""
    result = CliRunner().invoke(cli, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 1, result.output
    return result.stderr


def shell(*words, succeeds=True, **options):
    done = subprocess.run(
        [str(word) for word in words],
        **{"env": ENV, "text": True, "capture_output": True, "timeout": 280, **options},
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def jackknife(data, exp, systems, *more, **options):
    return shell(JACKKNIFE, "--data", data, "--exp", exp, "--systems", systems, *more, **options)


def write(folder, **files):
    """Files from lists of lines. `__` in a name stands for a dot."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (folder / name.replace("__", ".")).write_text(
            "".join(f"{line}\n" for line in lines), encoding="utf-8"
        )
    return folder


def rows(path):
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines()]


def scores_in(path):
    return {(model, side): float(score) for model, side, score in rows(path)}


def vectors_of(matrix):
    count = matrix.shape[0]
    matrix = (
        sparse.csr_array(matrix, dtype=np.float32) if sparse.issparse(matrix) else matrix.astype(np.float32)
    )
    return Vectors([f"s{row}" for row in range(count)], matrix, np.ones(count), np.arange(count))


def nap_of(**options):
    return taken_from(TrainNap(**options), Nap)


def text_corpus(folder, speakers=16, sides=5, seed=0):
    """Synthetic speakers who each favour their own words."""
    rng = np.random.default_rng(seed)
    common, text, owners = 1 / np.arange(1, 121), [], []
    for speaker in range(speakers):
        taste = common * rng.lognormal(0, 0.6, len(common))
        for side in range(sides):
            words = rng.choice(len(common), rng.integers(100, 200), p=taste / taste.sum())
            text.append(f"s{speaker:02d}-{side} " + " ".join(f"w{word}" for word in words))
            owners.append(f"s{speaker:02d}-{side} s{speaker:02d}")
    return write(
        folder,
        text=text,
        utt2spk=owners,
        side2session=[f"{line.split()[0]} {at}" for at, line in enumerate(owners)],
        spk2gender=[f"s{n:02d} {'fm'[n % 2]}" for n in range(speakers)],
    )


def bursts(seconds, rate=8000, seed=0):
    """Noise that comes and goes like speech, on the 16-bit scale."""
    rng = np.random.default_rng(seed)
    loud = np.repeat(rng.random(int(seconds * 5) + 1) < 0.6, rate // 5)[: int(seconds * rate)]
    return (rng.normal(0, 1, len(loud)) * np.where(loud, 3000, 30)).astype(np.int16)


def subset(data, output, names, option="--sides"):
    listed = write(output.parent / "lists", **{output.name: names}) / output.name
    sv("subset-data", option, listed, data, output)
    return output
