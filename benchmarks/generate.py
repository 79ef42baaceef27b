"""Generated data of any size. It is for timing: its error rates mean nothing."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from sv_tools.arrays import Array
from sv_tools.formats import kaldi

SIDES_A_SPEAKER = 10


def write(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def speakers(data: Path, sides: int) -> None:
    write(data / "side2session", (f"s{side:07d} {side}" for side in range(sides)))
    write(data / "utt2spk", (f"s{side:07d} p{side // SIDES_A_SPEAKER:06d}" for side in range(sides)))


def text(data: Path, sides: int) -> None:
    """About 640 words a side, as Zipf-distributed phrases, with some of each speaker's own."""
    rng = np.random.default_rng(0)

    def zipf(size: int, count: int, shift: float) -> Array:
        return (shift * np.expm1(rng.random(count) * np.log1p(size / shift))).astype(int)

    phrases = [
        " ".join(f"w{word}" for word in zipf(30_000, length, 0.5)) for length in rng.integers(1, 6, 200_000)
    ]
    habits = zipf(len(phrases), (sides // SIDES_A_SPEAKER + 1) * 60, 200).reshape(-1, 60)

    def line(side: int) -> str:
        chosen = np.r_[
            zipf(len(phrases), rng.integers(100, 300), 2), rng.choice(habits[side // SIDES_A_SPEAKER], 12)
        ]
        return f"s{side:07d} " + " ".join(phrases[at] for at in rng.permutation(chosen))

    write(data / "text", map(line, range(sides)))


def embeddings(data: Path, sides: int, width: int = 10_660) -> None:
    """A common mean, speaker and session subspaces with falling spectra, and noise."""
    rng = np.random.default_rng(0)
    spaces = (
        rng.standard_normal((2, 300, width), np.float32)
        * (np.arange(1, 301, dtype=np.float32) ** -0.5)[:, None]
        / 150
    )
    mean = rng.standard_normal(width, np.float32) / 10

    def entries() -> Iterator[tuple[str, Array]]:
        for first in range(0, sides, 1000):
            voices = np.repeat(
                rng.standard_normal((1000 // SIDES_A_SPEAKER, 300), np.float32) @ spaces[0],
                SIDES_A_SPEAKER,
                axis=0,
            )
            block = (
                mean
                + voices
                + rng.standard_normal((1000, 300), np.float32) @ spaces[1]
                + rng.standard_normal(voices.shape, np.float32) / 70
            )
            yield from ((f"s{first + at:07d}", vector) for at, vector in enumerate(block[: sides - first]))

    offsets = kaldi.write_archive(data / "embeddings.ark", entries())
    write(
        data / "embeddings.scp",
        (f"s{side:07d} {data.resolve()}/embeddings.ark:{offset}" for side, offset in enumerate(offsets)),
    )


def _trials(models: Array, sides: Array) -> pl.DataFrame:
    frame = pl.DataFrame({"model": models, "side": sides})
    label = (
        pl.when(pl.col("model") // SIDES_A_SPEAKER == pl.col("side") // SIDES_A_SPEAKER)
        .then(pl.lit("target"))
        .otherwise(pl.lit("nontarget"))
    )
    return frame.select(("s" + pl.col("model", "side").cast(pl.String).str.zfill(7)).name.keep(), label=label)


def fixed_protocol(data: Path, sides: int, tests_a_model: int) -> None:
    """A quarter of the sides are under test, and a fifth are one-side models."""
    tested = np.arange(sides // 4)
    models, tests = tested[tested % SIDES_A_SPEAKER < 8], tested[tested % SIDES_A_SPEAKER >= 8]
    chosen = tests[
        (models[:, None] // SIDES_A_SPEAKER * 2 + np.arange(min(tests_a_model, len(tests)))) % len(tests)
    ]
    (data / "protocol").mkdir(exist_ok=True)
    _trials(np.repeat(models, chosen.shape[1]), chosen.ravel()).write_csv(
        data / "protocol/trials", separator=" ", include_header=False
    )


def scored_trials(folder: Path, count: int) -> None:
    """`trials` and `scores`, in different orders."""
    rng = np.random.default_rng(0)
    with (folder / "trials").open("wb") as trials, (folder / "scores").open("wb") as scores:
        for first in range(0, count, 10_000_000):
            numbers = np.arange(first, min(first + 10_000_000, count))
            frame = _trials(numbers // 1000, numbers // 1000 + numbers % 1000)
            frame.write_csv(trials, separator=" ", include_header=False)
            scored = frame.select(
                "model",
                "side",
                score=(pl.col("label") == "target") * 3 + pl.Series(rng.normal(size=len(numbers))),
            )
            scored.sample(fraction=1, shuffle=True, seed=0).write_csv(
                scores, separator=" ", include_header=False, float_precision=6
            )
