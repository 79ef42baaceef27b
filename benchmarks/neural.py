"""The neural front end: its speed beside PyTorch's, its agreement with stored embeddings, and its memory.

usage: python -m benchmarks.neural DATA MODEL [--sides N] [--torch PYTHON]

DATA is a data directory of 16 kHz files. PYTHON is that of an environment with torch, numpy, soundfile and
senko, whose CAM++ is the peer; MODEL must then be the same network in ONNX.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.generate import write
from benchmarks.peers import rows
from benchmarks.timing import Timing, row, run, sv
from sv_tools.formats.dense import read_foreign

# It is given our filter banks, so that only the networks' runs differ. senko's other needs are not imported.
_PEER = """
import importlib.util, runpy, sys, time
from pathlib import Path
import numpy as np, soundfile, torch
from sv_tools.acoustic.embeddings import side_embedding
from sv_tools.acoustic.filter_banks import FilterBank

data, output, way = sys.argv[1:]
senko = Path(importlib.util.find_spec("senko").origin).parent
torch.set_num_threads(1)
model = runpy.run_path(str(senko / "camplusplus.py"))["CAMPPlus"](feat_dim=80, embedding_size=192).eval()
model.load_state_dict(torch.load(next(senko.glob("models/*/campplus_cn_en_common.pt")), "cpu"))
del model.xvector.dense.nonlinear.relu  # senko adds it to the published network
bank, vectors, began = FilterBank(16000, 80, "povey"), {}, time.process_time()

def network(features):
    with torch.inference_mode():
        return model(torch.from_numpy(features[None]))[0].numpy()

for side, path in map(str.split, Path(data, "wav.scp").read_text().splitlines()):
    samples = soundfile.read(path, dtype="float32")[0] * 32768
    if way == "whole":
        features = bank.log_energies(bank.frames(samples))
        vectors[side] = network(features - features.mean(axis=0))
    else:
        vectors[side] = side_embedding(lambda: [samples], bank, network).vector
np.savez(output, **vectors)
print(time.process_time() - began)
"""


def data_dir(folder: Path, files: dict[str, str]) -> Path:
    write(folder / "wav.scp", (f"{side} {path}" for side, path in files.items()))
    write(folder / "utt2spk", (f"{side} {side}" for side in files))
    return folder


def agreement(ours: Path, theirs: Path) -> str:
    found, expected = read_foreign(ours), read_foreign(theirs)
    cosines = [
        vector @ expected[side] / np.linalg.norm(vector) / np.linalg.norm(expected[side])
        for side, vector in found.items()
    ]
    return f"mean cosine {np.mean(cosines):.4f}, least {np.min(cosines):.4f}"


def memory(path: str, model: str, work: Path) -> None:
    """The speech of one file, in recordings that go on ever longer with faint noise."""
    speech, rate = soundfile.read(path, dtype="int16")
    minute = np.random.default_rng(0).integers(-2, 3, 60 * rate, np.int16)
    for minutes in (10, 120):
        with soundfile.SoundFile(work / "long.wav", "w", rate, 1) as long:
            for samples in [speech, *[minute] * (minutes - 1)]:
                long.write(samples)
        data = data_dir(work / f"long-{minutes}", {"long": str(work / "long.wav")})
        row(
            f"one recording of {minutes} minutes",
            sv("extract-embeddings", "--model", model, data, data / "out"),
        )


def main(given: argparse.Namespace, work: Path) -> None:
    listed = rows(given.data / "wav.scp")
    files = dict(listed[:: max(len(listed) // given.sides, 1)][: given.sides])
    data, vectors = data_dir(work / "data", files), work / "ours/vectors.scp"
    print("| Work | CPU s | Wall s | Peak GB | Peer | Peer's CPU s | Ratio |\n|---|---|---|---|---|---|---|")
    ours, notes = sv("extract-embeddings", "--model", given.model, data, work / "ours"), []
    if not given.torch:
        row(f"{len(files)} sides", ours)
    for way in ("whole", "chunks") if given.torch else ():
        theirs = run(given.torch, "-c", _PEER, data, work / f"{way}.npz", way)
        # Only the peer is spared its start-up.
        row(f"{len(files)} sides", ours, f"PyTorch, {way}", Timing(float(theirs.output)))
        notes.append(f"With PyTorch, {way} ({theirs}): {agreement(vectors, work / f'{way}.npz')}")
    memory(next(iter(files.values())), given.model, work)
    if (given.data / "embeddings.scp").exists():
        notes.append(f"With the stored embeddings: {agreement(vectors, given.data / 'embeddings.scp')}")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("--sides", type=int, default=40)
    parser.add_argument("--torch", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
