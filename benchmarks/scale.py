"""One large split on generated data, stage by stage. usage: python -m benchmarks.scale sparse|dense SIDES"""

import sys
import tempfile
from pathlib import Path

from benchmarks import generate
from benchmarks.timing import sv

kind, sides = sys.argv[1], int(sys.argv[2])
with tempfile.TemporaryDirectory() as folder:
    work = Path(folder)
    data, split, source, vectors = work / "data", work / "protocol/splits/0", work / "source", work / "nap"
    generate.speakers(data, sides)
    generate.fixed_protocol(data, sides, sides // 50)
    (generate.text if kind == "sparse" else generate.embeddings)(data, sides)
    front_end = [["read-vectors", data, source]]
    if kind == "sparse":
        front_end = [
            ["count-ngrams", "--orders=1,2,3", data, work / "counts"],
            ["weight", split, work / "counts", source],
        ]
    for stage in [
        ["make-protocol", data, work / "protocol"],
        *front_end,
        ["train-nap", "--corank=128", split, source, vectors],
        ["train-svm", split, vectors, work / "models"],
        ["score", split, work / "models", vectors, work / "scores"],
        ["eval-det", work / "protocol/trials", work / "scores"],
    ]:
        print(f"{kind}, {sides} sides, {stage[0]}: {sv(*stage)}", flush=True)
