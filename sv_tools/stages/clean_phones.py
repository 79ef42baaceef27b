"""clean-phones."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sv_tools.errors import InputError, some
from sv_tools.options import option
from sv_tools.stages.contract import AUDIO_FILES, Run, Sharded, SideStage
from sv_tools.stages.extract_cepstra import ExtractMfcc

if TYPE_CHECKING:
    from sv_tools.arrays import Array, Arrays
    from sv_tools.formats.features import FeatureSet
    from sv_tools.stages.common.sample import OneSide
    from sv_tools.tokens.streams import Tokens

_RATE = 8000
_MARKING = ExtractMfcc(sample_rate=_RATE, num_ceps=1, deltas=0, speech="mark", crosstalk=True)


def _marked_features(source: Path) -> FeatureSet | None:
    """Features that mark speech, or a data directory's audio. With neither, segments have already done the
    choosing."""
    from sv_tools.formats.datadir import read_data_dir
    from sv_tools.formats.features import is_data_dir, read_features
    from sv_tools.formats.recordings import recordings_of
    from sv_tools.stages.common.audio_features import audio_features

    if not is_data_dir(source):
        return read_features(source)
    if not (source / "wav.scp").exists():
        return None
    return audio_features(_MARKING, _RATE, recordings_of(read_data_dir(source), None))


@dataclass(frozen=True)
class CleanPhones(SideStage):
    """The 2004 paper's clean-up of raw phone sequences."""

    name = "clean-phones"
    inputs = ("features", "tokens")
    makes = "tokens"
    changed_in = ("0.3.0", 3)
    effort = 1

    silence: tuple[str, ...] = option(
        ("sil", "sp", "pau", "h#", "<eps>", "silB", "silE"), "Labels of silence, in any case."
    )
    long_silence: float = option(0.5, "Silences longer than this many seconds end a stretch.", low=0)
    min_frames: int = option(3, "Drop phones with fewer 10 ms frames.", low=0)

    def files_read(self) -> tuple[str, ...]:
        return AUDIO_FILES

    def _clean(self, tokens: Tokens, marks: list[Array] | None) -> Tokens:
        from sv_tools.tokens.cleanup import clean_phones

        return clean_phones(tokens, marks, self.silence, self.long_silence, self.min_frames)

    def run(self, run: Run) -> Sharded:
        from sv_tools.formats.token_sources import token_source
        from sv_tools.stages.common.token_shards import by_token_parts, tokens_output, write_tokens

        if any(link.get("speech") == "drop" for link in run.chain_of("features")):
            raise InputError(
                f"{run['features']} lacks the frames without speech, so its times are lost. "
                "Extract with --speech=mark."
            )
        source, features = token_source(run["tokens"], timed=True), _marked_features(run["features"])
        place = {side: index for index, side in enumerate(features.sides if features else source.sides)}
        if missing := [side for side in source.sides if side not in place]:
            raise InputError(
                f"{run['features']} lacks the sides {some(missing)}. "
                "Give the features or data that the phones came from."
            )

        def clean(tokens: Tokens, folder: Path, number: int) -> Arrays:
            marks = [features.read(place[side]).speech_spans() for side in tokens.sides] if features else None
            return write_tokens(self._clean(tokens, marks), folder, number)

        chain = run.extended("tokens", **self.content())
        return by_token_parts(run, source, clean, lambda shards: tokens_output(run, shards, "phones", chain))

    def one_side(self, side: OneSide) -> Tokens:
        features = side.latest.get("features")
        if features is None and side.sample.has_audio:
            features = side.sample.features(
                replace(_MARKING, keep_music=side.record.settings.get("keep_music", False))
            )
        return self._clean(side.latest["tokens"], [features.speech_spans()] if features else None)
