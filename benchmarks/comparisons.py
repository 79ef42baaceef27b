"""Each stage and recipe beside its peer."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from sklearn import config_context
from sklearn.svm import SVC

from benchmarks import generate, kaldi_loop
from benchmarks.peers import rows
from benchmarks.timing import JACKKNIFE, PEER, ROOT, Timing, in_turns, row, run, sv
from sv_tools.backend import svm
from sv_tools.formats.dense import read_foreign
from sv_tools.formats.mixtures import read_recogniser
from sv_tools.formats.splits import Split
from sv_tools.resources import MODELS
from sv_tools.stages.common.lineage import Reader


@dataclass(frozen=True)
class Bench:
    words: Path
    wide: Path
    telephone: Path
    kaldi: Path | None
    work: Path

    def with_kaldi(self, program: str, *words: object) -> Timing | None:
        return self.kaldi and run(self.kaldi / program, *words)

    def some_sides(self, data: Path, every: int) -> Path:
        for name in ("utt2spk", "wav.scp", "text", "side2session"):
            generate.write(
                self.work / f"every-{every}" / name, (data / name).read_text().splitlines()[::every]
            )
        return self.work / f"every-{every}"


def start_up(bench: Bench) -> None:
    row("`--help`", min(sv("--help") for _ in range(5)))


def compiling(bench: Bench) -> None:
    """With an empty cache, less the same work again. The second corpus has enough sides for the bulk FFT."""
    sv("make-demo-data", "--speakers=8", "--sessions=4", data := bench.work / "few")
    soundfile.write(silence := bench.work / "second.wav", np.zeros(8000), 8000)
    generate.write(bench.work / "many/utt2spk", (f"side{n} speaker" for n in range(300)))
    generate.write(bench.work / "many/wav.scp", (f"side{n} {silence}" for n in range(300)))
    cache = ["env", f"NUMBA_CACHE_DIR={bench.work / 'cache'}"]
    systems = ["--systems=word glds phone-tfllr", "--folds=2"]
    cold, warm = (
        run(*cache, JACKKNIFE, "--data", data, "--exp", bench.work / name, *systems).cpu
        + run(*cache, "sv-tools", "extract-mfcc", bench.work / "many", bench.work / name / "mfcc").cpu
        for name in ("cold", "warm")
    )
    row("Compiling, on the first run of word, GLDS and phone systems", Timing(cold - warm))


def mfcc(bench: Bench) -> None:
    rate = soundfile.info(rows(bench.wide / "wav.scp")[0][1]).samplerate
    like = (
        f"--sample-frequency={rate} --dither=0 --num-ceps=20 --num-mel-bins={24 if rate < 16000 else 36} "
        "--window-type=hamming --remove-dc-offset=false"
    )

    def compare(name: str, data: Path) -> None:
        kaldi_words = [*like.split(), f"scp:{data}/wav.scp", f"ark:{bench.work}/kaldi.ark"]
        in_turns(
            f"`extract-mfcc`, {name}",
            lambda turn: sv("extract-mfcc", data, bench.work / f"{name}-{turn}"),
            "Kaldi",
            lambda: bench.with_kaldi("compute-mfcc-feats", *kaldi_words),
        )

    compare("libri-wide", bench.wide)
    compare("one side in 100", bench.some_sides(bench.wide, 100))
    if bench.kaldi:
        dimension = run(bench.kaldi / "feat-to-dim", f"scp:{bench.work}/libri-wide-0/feats.scp", "-")
        assert dimension.output.strip() == "38"


def glds(bench: Bench) -> None:
    sv("extract-mfcc", bench.some_sides(bench.telephone, 3), features := bench.work / "features")
    row(
        "`expand-glds`, a third of libri-tel",
        sv("expand-glds", features, bench.work / "glds"),
        "scikit-learn",
        run(*PEER, "glds", features, bench.work / "peer"),
    )


def training(bench: Bench) -> None:
    split, weighted = bench.work / "protocol/splits/0", bench.work / "weighted"
    sv("make-protocol", bench.words, bench.work / "protocol")
    row(
        "`count-ngrams`, swb, orders 1–3",
        sv("count-ngrams", "--orders=1,2,3", bench.words, bench.work / "counts"),
    )
    row("`weight`, one fold", sv("weight", "--scheme=log", split, bench.work / "counts", weighted))
    sv("train-svm", split, weighted, bench.work / "warm-up")  # fills numba's cache
    sv("copy-vectors", weighted, bench.work / "weighted.npz")
    in_turns(
        "`train-svm`, one swb fold",
        lambda turn: sv("train-svm", split, weighted, bench.work / f"models-{turn}"),
        "liblinear",
        lambda: run(*PEER, "liblinear", split, bench.work / "weighted.npz"),
    )
    row("`score`, one fold", sv("score", split, bench.work / "models-0", weighted, bench.work / "scores"))
    vectors = Reader().lineage(weighted).vectors
    gram, background = vectors.gram, vectors.rows(Split(split).background)
    enrolments = [svm.Enrolment(vectors.rows(sides)) for sides in Split(split).enrolments.values()]
    svm.solve(vectors, enrolments[:1], background, 1)
    began = time.process_time()
    svm.solve(vectors, enrolments, background, 1)
    ours, theirs = time.process_time() - began, 0.0
    # The enrolment's rows are swapped into one ready matrix, and only libsvm's own call is timed.
    kernel = np.ascontiguousarray(gram[np.ix_(*[np.r_[np.zeros(16, int), background]] * 2)], float)
    for enrolment in enrolments:
        chosen = np.r_[np.resize(enrolment.rows, 16), background]
        kernel[:16], kernel[:, :16] = gram[np.ix_(chosen[:16], chosen)], gram[np.ix_(chosen, chosen[:16])]
        place = np.arange(len(chosen))
        began = time.process_time()
        with config_context(assume_finite=True):
            SVC(kernel="precomputed").fit(kernel, place < 16, (place < len(enrolment.rows)) | (place >= 16))
        theirs += time.process_time() - began
    row(f"The solver alone, {len(enrolments)} models, in process", Timing(ours), "libsvm", Timing(theirs))


def nap(bench: Bench) -> None:
    generate.speakers(data := bench.work / "nap-data", 5000)
    generate.embeddings(data, 5000)
    sv("read-vectors", data, bench.work / "vectors")
    np.savez(
        stored := bench.work / "vectors.npz", vectors=list(read_foreign(data / "embeddings.scp").values())
    )
    ours = sv("train-nap", "--corank=128", data, bench.work / "vectors", bench.work / "nap")
    row("`train-nap`, 5,000 × 10,660, corank 128", ours, "scipy.linalg.eigh", run(*PEER, "nap", stored, data))
    overlap = np.load(bench.work / "nap/basis.npy")[1:] @ np.load(bench.work / "directions.npy")
    assert (overlap**2).sum() > 0.95 * 128, "the two found different subspaces"


def phones(bench: Bench) -> None:
    data = bench.some_sides(bench.wide, 3)
    few = bench.some_sides(bench.wide, 16)
    features = bench.work / "phone-features"
    row(
        "`phone-decode` from audio, a sixteenth of libri-wide",
        sv("phone-decode", "en", few, bench.work / "few"),
        "pocketsphinx",
        run(*PEER, "pocketsphinx", few),
    )
    sv("extract-mfcc", "--config", ROOT / "conf/phones.conf", data, features)
    recogniser = read_recogniser(MODELS / "en")
    if bench.kaldi:
        kaldi_loop.export(recogniser.variants["any"], recogniser.penalty, bench.kaldi, bench.work)
    inputs = [
        bench.work / "final.mdl",
        bench.work / "loop.fst",
        f"scp:{features}/feats.scp",
        f"ark,t:{bench.work}/kaldi.txt",
    ]
    theirs = bench.with_kaldi("gmm-decode-faster", "--acoustic-scale=1", *inputs)
    row(
        "`phone-decode` from features, a third of libri-wide",
        sv("phone-decode", "--gender-dependent=false", "en", features, bench.work / "phones"),
        "Kaldi",
        theirs,
    )
    samples, rate = soundfile.read(rows(data / "wav.scp")[0][1], dtype="int16")
    soundfile.write(bench.work / "long.wav", np.resize(samples, 3 * 3600 * rate), rate)
    generate.write(bench.work / "long/utt2spk", ["long speaker"])
    generate.write(bench.work / "long/wav.scp", [f"long {bench.work}/long.wav"])
    row(
        "`phone-decode`, one three-hour recording",
        sv("phone-decode", "en", bench.work / "long", bench.work / "long-phones"),
    )


def evaluation(bench: Bench) -> None:
    generate.scored_trials(bench.work, 10_000_000)
    script = """export LC_ALL=C; for f in "$1" "$2"; do
        awk '{print $1 "_" $2, $3}' "$f" | sort -S 2G -k1,1 >"$f.sorted"; done
        join "$1.sorted" "$2.sorted" | cut -d' ' -f2,3 | "$0" -"""
    trials, scores = bench.work / "trials", bench.work / "scores"
    in_turns(
        "`eval-det`, 10 million trials",
        lambda _: sv("eval-det", trials, scores),
        "sort, join, compute-eer",
        lambda: bench.kaldi and run("bash", "-c", script, bench.kaldi / "compute-eer", scores, trials),
    )
    generate.scored_trials(bench.work, 60_000_000)
    row("`eval-det`, 60 million trials", sv("eval-det", trials, scores))


def recipes(bench: Bench) -> None:
    for system, data, peer in [("word", bench.words, "plain_words"), ("glds", bench.telephone, "plain_glds")]:
        recipe = [JACKKNIFE, "--data", data, "--exp", exp := bench.work / system, "--systems", system]
        ours, plain = run(*recipe), run(*PEER, peer, data, exp / "protocol")
        row(
            f"Recipe, `{system}`, `--nj 1`",
            ours,
            "plain script",
            Timing(plain.cpu + float(plain.output.split()[-1])),
        )


def jobs(bench: Bench) -> None:
    """The ratio is of wall times, so the machine must be idle."""
    runs = [(system, bench.words) for system in ("word-tfllr", "word", "word-timing")]
    for system, data in runs + [(system, bench.telephone) for system in ("glds", "pprlm", "acoustic")]:
        recipe = [JACKKNIFE, "--data", data, "--exp", exp := bench.work / "exp", "--systems", system]
        timings = []
        for count in (1, 2):
            shutil.rmtree(exp, ignore_errors=True)
            timings.append(run(*recipe, "--nj", count))
        size = sum(path.stat().st_size for path in exp.rglob("*")) / 1e9
        row(f"Recipe, `{system}`, `--nj 1` ({size:.2f} GB on disk)", timings[0])
        row(f"`--nj 2` ({timings[0].wall / timings[1].wall:.2f}× as fast)", timings[1])
        row("Again, with nothing to do", run(*recipe))


def casework(bench: Bench) -> None:
    """Trained on one side in four; the test is a side of a speaker who is left out, repeated to five
    minutes."""
    data, system = bench.some_sides(bench.telephone, 4), bench.work / "system"
    owners, audio = dict(rows(bench.telephone / "utt2spk")), dict(rows(bench.telephone / "wav.scp"))
    speaker = max(set(owners.values()), key=lambda name: (list(owners.values()).count(name), name))
    first, *others = [audio[side] for side in owners if owners[side] == speaker]
    run(
        ROOT / "recipes/case/train.sh",
        "--data",
        data,
        "--exp",
        bench.work / "case",
        "--system",
        system,
        "--systems=acoustic",
        "--folds=2",
        "--leave-out",
        speaker,
    )
    rate = soundfile.info(first).samplerate
    soundfile.write(
        test := bench.work / "test.wav",
        np.resize(soundfile.read(others[-1])[0], 300 * rate),
        rate,
    )
    row("`enroll`, `acoustic`, one minute", sv("enroll", system, "claimed", first))
    row("`verify`, `acoustic`, five minutes", min(sv("verify", system, "claimed", test) for _ in range(3)))
    row(
        "The same from Python",
        min(
            run(
                PEER[0],
                "-c",
                "import sv_tools, sys; sv_tools.Verifier(sys.argv[1]).verify('claimed', sys.argv[2])",
                system,
                test,
            )
            for _ in range(3)
        ),
    )


ALL = [start_up, compiling, mfcc, glds, training, nap, phones, evaluation, recipes, jobs, casework]
