"""The obvious programs on the same libraries. usage: python -m benchmarks.peers NAME ARGUMENT..."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np


def rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines()]


def _expanded(sides: Iterable[Any]) -> tuple[Any, Any]:
    from sklearn.preprocessing import PolynomialFeatures

    means, squares = [], []
    for frames in sides:
        monomials = PolynomialFeatures(3, order="F").fit_transform(frames)
        means.append(monomials.mean(axis=0))
        squares.append(np.einsum("ij,ij->j", monomials, monomials) / len(frames))
    return np.array(means), np.array(squares)


def glds(features: Path, out: Path) -> None:
    import kaldi_native_io

    with kaldi_native_io.SequentialFloatMatrixReader(f"scp:{features}/feats.scp") as reader:
        np.savez(out, *_expanded(np.array(frames) for _, frames in reader))


def _liblinear(
    split: Path, index: dict[str, int], vectors: Any, every: int = 1
) -> tuple[dict[str, Any], float]:
    """One call for every so many models, and the CPU time that the models passed over would have added."""
    from liblinear import liblinearutil
    from scipy import sparse

    vectors = sparse.csr_matrix(vectors, dtype=float)
    background = [index[side] for side, _ in rows(split / "background")]
    models, weights, began = rows(split / "enroll"), {}, time.process_time()
    for model, *sides in models[::every]:
        labels = np.r_[np.ones(len(sides)), -np.ones(len(background))]
        trained = liblinearutil.train(
            labels, vectors[[index[side] for side in sides] + background], "-s 3 -c 1 -B 1 -e 0.001 -q"
        )
        weights[model] = np.ctypeslib.as_array(trained.w, (trained.nr_feature + 1,)) * trained.label[0]
    return weights, (time.process_time() - began) * (len(models) / len(weights) - 1)


def liblinear(split: Path, stored: Path) -> None:
    from scipy import sparse

    _liblinear(split, {side: at for at, side in enumerate(np.load(stored)["sides"])}, sparse.load_npz(stored))


def _jackknife(protocol: Path, sides: list[str], vectors_for: Callable[[list[int]], Any], every: int) -> None:
    """Prints the scores, then the CPU seconds to add for the models that were not trained."""
    index, skipped = {side: at for at, side in enumerate(sides)}, 0.0
    for split in sorted(protocol.glob("splits/*")):
        vectors = vectors_for([index[side] for side, _ in rows(split / "background")])
        weights, seconds = _liblinear(split, index, vectors, every)
        scores = {model: vectors @ own[:-1] + own[-1] for model, own in weights.items()}
        print(
            "\n".join(
                f"{model} {side} {scores[model][index[side]]}"
                for model, side, _ in rows(split / "trials")
                if model in scores
            )
        )
        skipped += seconds
    print(skipped)


def plain_words(data: Path, protocol: Path) -> None:
    """Orders 1 to 3 with logarithmic weights, and no NAP. It trains every tenth model."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.preprocessing import normalize

    side_of = {row[0]: row[1] for row in rows(data / "segments")} if (data / "segments").exists() else {}
    counts: dict[str, Counter[str]] = {}
    for utterance, *words in rows(data / "text"):
        marked = ["<s>", *words, "</s>"]
        terms = (" ".join(marked[at : at + n]) for n in (1, 2, 3) for at in range(len(marked) - n + 1))
        counts.setdefault(side_of.get(utterance, utterance), Counter()).update(terms)
    matrix = DictVectorizer().fit_transform(counts.values())

    def weighted(background: list[int]) -> Any:
        kept = matrix[:, matrix[background].getnnz(axis=0) >= 5]
        totals = np.asarray(kept[background].sum(axis=0))
        return normalize(kept.log1p().multiply(1 - np.log(totals / totals.sum())).tocsr())

    _jackknife(protocol, list(counts), weighted, 10)


def plain_glds(data: Path, protocol: Path) -> None:
    """It trains every tenth model."""
    import python_speech_features
    import soundfile

    def features(path: str) -> Any:
        samples, rate = soundfile.read(path)
        cepstra = python_speech_features.mfcc(
            samples, rate, numcep=20, nfilt=24, nfft=256 * rate // 8000, winfunc=np.hamming
        )
        low, high = np.percentile(cepstra[:, 0], [5, 98])
        frames = np.hstack([cepstra[:, 1:], python_speech_features.delta(cepstra[:, 1:], 2)])[
            cepstra[:, 0] > low + 0.2 * (high - low)
        ]
        return ((frames - frames.mean(axis=0)) / frames.std(axis=0)).astype(np.float32)

    audio = dict(rows(data / "wav.scp"))
    means, squares = _expanded(map(features, audio.values()))
    _jackknife(
        protocol, list(audio), lambda background: means / np.sqrt(squares[background].mean(axis=0)), 10
    )


def nap(stored: Path, data: Path) -> None:
    """Eq. 3 for W_ss and corank 128."""
    from scipy import linalg

    vectors = np.load(stored)["vectors"].astype(float)
    speakers = np.array([speaker for _, speaker in rows(data / "utt2spk")])
    same, kernel = (speakers[:, None] == speakers).astype(float), vectors @ vectors.T
    _, coefficients = linalg.eigh(
        kernel @ (np.diag(same.sum(axis=1)) - same) @ kernel,
        kernel,
        subset_by_index=[len(kernel) - 128, len(kernel) - 1],
    )
    np.save(stored.with_name("directions"), vectors.T @ coefficients)


def pocketsphinx(data: Path) -> None:
    """Its context-independent phone loop. Prints `side phone...`."""
    import soundfile
    from pocketsphinx import Decoder

    decoder = Decoder(lm=None, allphone_ci=True, beam=1e-20, pbeam=1e-20, loglevel="FATAL")
    decoder.add_allphone_file("loop", None)
    decoder.activate_search("loop")
    for side, path in rows(data / "wav.scp"):
        samples, rate = soundfile.read(path, dtype="int16")
        decoder.start_utt()
        decoder.process_raw(np.repeat(samples, 16000 // rate).tobytes(), full_utt=True)
        decoder.end_utt()
        print(side, *(segment.word for segment in decoder.seg()))


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
