"""Every command and the Python API, on one corpus. usage: python -m benchmarks.commands [DATA [TIMES]]

DATA has audio, text and side2channel, with no segments; by default it is a small SYNTHETIC corpus. TIMES
repeats it under new ids, which serves for timing only. Left out: the job runners, which every recipe times;
word-decode, which benchmarks.recognition times; and extract-embeddings, which benchmarks.neural does.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.generate import write
from benchmarks.peers import rows
from benchmarks.timing import PEER, ROOT, run, sv

_STAGES = f"""
validate-data data
make-protocol --folds=3 --sizes=1 data protocol
extract-lpcc data lpcc
extract-mfcc --config={ROOT}/conf/phones.conf data mfcc
copy-feats scp:mfcc/feats.scp ark:/dev/null
expand-glds mfcc glds
train-gmm SPLIT mfcc gmm
expand-gmm gmm mfcc supervectors
train-channels SPLIT mfcc channels
label-channels channels mfcc labels
train-units SPLIT mfcc units
phone-decode --gender-dependent=false en mfcc phones
clean-phones mfcc phones clean
count-ngrams clean counts
list-terms clean FIRST
read-vectors supervectors/vectors.scp imported
weight SPLIT glds weighted
train-nap SPLIT weighted nap
trim-nap --corank=2 nap trimmed
train-subspace SPLIT nap stressed
apply-transform nap glds applied
copy-vectors nap ark:/dev/null
train-svm SPLIT nap models
train-mean SPLIT nap means
weight --scheme=probability SPLIT bigrams probabilities
train-llr SPLIT probabilities llrs
score SPLIT models nap svm.txt
score --norm=s SPLIT means nap mean.txt
pool-scores svm.txt pooled.txt
train-fusion SPLIT/trials svm.txt mean.txt fusion
fuse --fusion=fusion svm.txt mean.txt fused.txt
eval-det SPLIT/trials svm.txt mean.txt
report SPLIT svm.txt mean.txt report
prepare-data --file-sessions manifest.csv prepared
subset-data --speakers trained.list data train
subset-data --speakers trained.list --without data test
combine-data train test combined
make-evaluation-data --train train --test test joined
anonymise-data data anonymised
make-audit-data protocol data anonymised attackers
degrade-data --conditions=gsm data degraded
init copy
"""
_ARRAYS = """
import numpy as np, sv_tools
X = np.load("vectors.npz")["vectors"]
speakers = np.arange(len(X)) // 4
models = sv_tools.SpeakerSVM(nap=sv_tools.NAP(centre=True, unit_length=True)).fit(X, speakers)
scores, y = models.decision_function(X).ravel(), (speakers[:, None] == models.classes_).ravel()
print(sv_tools.cllr(y, sv_tools.Calibrator().fit(scores, y).decision_function(scores)))
"""
_API = "import sv_tools, sys; sv_tools.Verifier('system').{}('claimed', sys.argv[1]{})"


def repeat(source: Path, times: int) -> None:
    for name, ids in [
        ("utt2spk", 2),
        ("spk2gender", 1),
        ("wav.scp", 1),
        ("text", 1),
        ("side2channel", 1),
        ("side2session", 2),
    ]:
        table = rows(source / name)
        copies = ([*(f"{n}-{id_}" for id_ in row[:ids]), *row[ids:]] for n in range(times) for row in table)
        write(Path("data", name), map(" ".join, copies))


def timed(*words: object) -> None:
    print(f"{words[0]}: {sv(*words)}", flush=True)


def recipes() -> None:
    sets = ["--train=train", "--test=test", "--exp=fixed", "--systems=glds"]
    print("evaluate:", run(ROOT / "recipes/evaluate/run.sh", *sets), flush=True)
    timed("divide-scores", "fixed/data", "fixed")
    versions = ["--original=data", "--anonymised=anonymised", "--exp=audit", "--folds=3", "--sizes=1"]
    print("audit:", run(ROOT / "recipes/audit/run.sh", *versions, "--systems=glds"), flush=True)
    timed("report-audit", "audit")
    timed("export-tables", "audit", "tables")
    sv("copy-vectors", "weighted", "vectors.npz")
    print("NAP, SpeakerSVM and Calibrator:", run(PEER[0], "-c", _ARRAYS), flush=True)


def casework(speaker: str, times: int, first: str, second: str) -> None:
    recipe = ["--data=data", "--exp=case", "--systems=glds word-llr", "--folds=3", "--sizes=1", "--deploy"]
    left_out = " ".join(f"{n}-{speaker}" for n in range(times))
    print("jackknife:", run(ROOT / "recipes/jackknife/run.sh", *recipe, "--leave-out", left_out), flush=True)
    timed("rank-speakers", "case", "word-llr")
    timed("pack-system", "data", "case", "system")
    timed("enroll", "system", "claimed", first)
    for command in ("verify", "explain"):
        timed(command, "system", "claimed", second)
    timed("compare", "--html=case.html", "system", first, second)
    timed("search", "system", second)
    timed("list-speakers", "system")
    for method, more, path in [
        ("enroll", ", replace=True", first),
        ("verify", "", second),
        ("explain", "", second),
    ]:
        print(f"Verifier.{method}:", run(PEER[0], "-c", _API.format(method, more), path), flush=True)


def main() -> None:
    source, times = Path(*sys.argv[1:2]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 1
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if not sys.argv[1:]:
            timed("make-demo-data", "--speakers=16", "--sessions=4", source := Path(folder, "synthetic"))
            timed("read-tokens", source, "words")
            timed("train-phones", source, "recogniser")
        repeat(source, times)
        owners, audio = dict(rows(Path("data/utt2spk"))), dict(rows(Path("data/wav.scp")))
        lines = (f"{side},{owners[side]},{audio[side]}" for side in owners)
        write(Path("manifest.csv"), ["id,speaker,audio", *lines])
        # A speaker's repeats are the same recordings, so they stay on one side.
        trained = sorted({speaker.partition("-")[2] for speaker in owners.values()})[::2]
        write(Path("trained.list"), (f"{n}-{speaker}" for n in range(times) for speaker in trained))
        side = next(iter(owners))
        for line in _STAGES.replace("SPLIT", "protocol/splits/0").replace("FIRST", side).strip().splitlines():
            if "bigrams" in line:
                sv("count-ngrams", "--orders=2", "clean", "bigrams")
            timed(*line.split())
        recipes()
        own = [audio[name] for name in owners if owners[name] == owners[side]]
        casework(owners[side].partition("-")[2], times, *own[:2])


main()
