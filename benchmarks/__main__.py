"""make bench: prints a table of timings, each beside its peer's in the same run."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from benchmarks.comparisons import ALL, Bench
from benchmarks.timing import sv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--data", type=Path, help="a folder with the data directories swb, libri-wide and libri-tel"
)
parser.add_argument("--kaldi", type=Path, help="the folder of Kaldi's programs, if they are not on the PATH")
parser.add_argument("only", nargs="*", help=f"any of: {' '.join(comparison.__name__ for comparison in ALL)}")
arguments = parser.parse_args()
found = shutil.which("compute-mfcc-feats")
kaldi = arguments.kaldi or (Path(found).parent if found else None)
if kaldi is None:
    print("Kaldi's programs were not found, so their columns are empty.")
with tempfile.TemporaryDirectory() as scratch:
    if arguments.data:
        corpora = [arguments.data / name for name in ("swb", "libri-wide", "libri-tel")]
    else:
        print("No --data was given, so a small SYNTHETIC corpus stands in for every benchmark.")
        sv("make-demo-data", "--sessions=12", Path(scratch, "synthetic"))
        corpora = [Path(scratch, "synthetic")] * 3
    print(
        "\n| Work | CPU s | Wall s | Peak GB | Peer | Peer's CPU s | Ratio |\n|---|---|---|---|---|---|---|"
    )
    for comparison in ALL:
        if comparison.__name__ in arguments.only or not arguments.only:
            with tempfile.TemporaryDirectory() as work:
                comparison(Bench(*corpora, kaldi, Path(work)))
