"""extract-mfcc and extract-lpcc, which differ only in how they analyse a frame."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sv_tools import options
from sv_tools.errors import each_checked
from sv_tools.formats import store
from sv_tools.options import option
from sv_tools.stages.contract import (
    AUDIO_FILES,
    AudioInput,
    Output,
    Run,
    Shard,
    Sharded,
    SideStage,
)

if TYPE_CHECKING:
    from sv_tools.acoustic.cepstra import Analysis
    from sv_tools.acoustic.features import SideFeatures
    from sv_tools.arrays import Arrays
    from sv_tools.stages.common.sample import OneSide

log = logging.getLogger(__name__)

_NOT_IN_CHAIN = ("channel", "max_rate", "keep_music", "compress")


@dataclass(frozen=True)
class ExtractCepstra(SideStage, AudioInput):
    inputs = ("data",)
    makes = "features"
    changed_in = ("0.3.0", 3)
    effort = 10

    sample_rate: int | None = option(
        None, "Resample to this; auto gives 16000 or 8000, as the data allow.", low=2000, high=192000
    )
    max_rate: int = option(16000, "The highest rate that auto may choose.", low=8000, high=16000)
    frame_length: float = option(25.0, "Window in milliseconds.", low=10, high=100)
    frame_shift: float = option(10.0, "Milliseconds from one frame to the next.", low=10, high=50)
    num_ceps: int = option(19, "Cepstral coefficients, not counting energy.", low=1, high=100)
    energy: bool = option(False, "Put log energy before the cepstra.")
    pitch: bool = option(False, "Add log pitch, voicing and their deltas, not normalised. Use 40 ms frames.")
    deltas: int = option(1, "Orders of deltas to add.", low=0, high=3)
    speech: str = option(
        "drop",
        "Drop frames without speech, mark them in vad.scp, or take all as speech.",
        among=("drop", "mark", "all"),
    )
    speech_threshold: float = option(
        0.2, "Where speech begins, from background (0) to loud speech (1).", low=0, high=1
    )
    keep_music: bool = option(False, "Let music and tones pass for speech, as for singing.")
    crosstalk: bool = option(
        False, "In two-channel calls, frames that the other channel dominates are not speech."
    )
    normalise: str = option(
        "mean-variance", "Over each side's speech.", among=("mean-variance", "mean", "none")
    )
    compress: bool = option(False, "Store 16 bits a value, as one of Kaldi's compressed matrices.")

    def analysis(self) -> Analysis:
        raise NotImplementedError

    def files_read(self) -> tuple[str, ...]:
        return AUDIO_FILES

    def link(self, rate: int) -> dict[str, Any]:
        """What decides the features, for chains."""
        link = {name: value for name, value in options.as_json(self).items() if name not in _NOT_IN_CHAIN}
        return {"stage": self.name, **link, "sample_rate": rate}

    def run(self, run: Run) -> Sharded:
        import numpy as np

        from sv_tools.arrays import digest, joined
        from sv_tools.formats import features
        from sv_tools.formats.datadir import read_data_dir
        from sv_tools.formats.recordings import recordings_of
        from sv_tools.stages.common.audio_features import (
            band_rate,
            first_sample_rate,
            recording_key,
            sides_of,
        )
        from sv_tools.stages.common.checks import warn_empty

        recordings = recordings_of(read_data_dir(run["data"]), self.channel)
        rate = self.sample_rate or band_rate(first_sample_rate(recordings) or 8000, self.max_rate)
        keys = [recording_key(recording) for recording in recordings]
        method = store.fingerprint([self.name, self.changed_in, self.content(), rate])

        def extract(places: Sequence[int], folder: Path, number: int) -> Arrays:
            extracted = each_checked(lambda place: sides_of(self, rate, recordings[place]), places)
            index = features.write_shard(
                folder, number, (side for sides in extracted for side in sides.items()), self.compress
            )
            origins = [
                digest(f"{method} {keys[place]} {side}".encode())
                for place in places
                for side in recordings[place].sides
            ]
            return index | {"origins": np.array(origins)}

        def merge(shards: Sequence[Shard]) -> Output:
            index = joined([shard.arrays for shard in shards])
            hours = index["amounts"].sum() / 3600
            log.info("%d sides at %d Hz, with %.1f hours of speech", len(index["sides"]), rate, hours)
            return Output(
                index,
                features.script_files(run.step.output.resolve(), index),
                details=warn_empty(index["sides"].tolist(), index["amounts"], "speech"),
                chain=[self.link(rate)],
            )

        return Sharded(keys, method, extract, merge, kept=True)

    def one_side(self, side: OneSide) -> SideFeatures:
        return side.sample.features(replace(self, sample_rate=side.record.chain[0]["sample_rate"]))


@dataclass(frozen=True)
class ExtractMfcc(ExtractCepstra):
    """Mel cepstra with deltas, speech detection and normalisation."""

    name = "extract-mfcc"

    num_filters: int | None = option(None, "Mel filters; auto gives 24 at 8 kHz and 36 at 16 kHz.", low=2)
    linear: bool = option(False, "Space the filters evenly in Hz, not on the mel scale.")
    low_freq: float = option(100.0, "Lowest frequency in Hz.", low=0)
    high_freq: float = option(
        -200.0, "Highest frequency in Hz; if not positive, an offset from half the sample rate."
    )

    def analysis(self) -> Analysis:
        from sv_tools.acoustic.cepstra import FilterAnalysis

        return options.taken_from(self, FilterAnalysis)


@dataclass(frozen=True)
class ExtractLpcc(ExtractCepstra):
    """Linear-prediction cepstra, otherwise as extract-mfcc."""

    name = "extract-lpcc"

    num_ceps: int = option(18, "Cepstral coefficients, not counting energy.", low=1, high=100)
    lpc_order: int | None = option(
        None, "Order of the all-pole model; auto gives 4 more than the rate in kHz.", low=1, high=100
    )

    def analysis(self) -> Analysis:
        from sv_tools.acoustic.cepstra import PredictionAnalysis

        return options.taken_from(self, PredictionAnalysis)


def front_end_of(link: dict[str, Any], *, keep_music: bool = False) -> ExtractCepstra:
    """The front end that a chain begins with."""
    kind = ExtractLpcc if link["stage"] == ExtractLpcc.name else ExtractMfcc
    return options.from_json(kind, link | {"keep_music": keep_music})
