"""phone-decode."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from sv_tools.errors import InputError, each_checked
from sv_tools.options import option
from sv_tools.stages.contract import (
    AUDIO_FILES,
    FEATURE_FILES,
    AudioInput,
    Output,
    Run,
    Shard,
    Sharded,
    SideStage,
    Stage,
)
from sv_tools.stages.extract_cepstra import front_end_of

if TYPE_CHECKING:
    from sv_tools.acoustic.features import SideFeatures
    from sv_tools.arrays import Arrays
    from sv_tools.formats.features import FeatureSet
    from sv_tools.stages.common.sample import OneSide
    from sv_tools.tokens.hmm import Recogniser
    from sv_tools.tokens.streams import Tokens


@dataclass(frozen=True)
class PhoneDecode(SideStage, AudioInput):
    """Phones as CTM, from features or a data directory's audio."""

    name = "phone-decode"
    inputs = ("phones", "features")
    makes = "tokens"
    optional_inputs: ClassVar = {"genders": "A data directory with spk2gender, where FEATURES is not one."}
    changed_in = ("0.3.0", 3)
    effort = 19

    gender_dependent: bool = option(
        True, "Use gender-dependent models where there are any: by spk2gender, or else by likelihood."
    )
    penalty: float | None = option(
        None, "Log-likelihood cost of entering a phone; auto takes the model's own."
    )
    gender_labels: bool = option(
        True, "Heed spk2gender. A system for casework does not, since a case has none."
    )

    def files_read(self) -> tuple[str, ...]:
        labels = ("utt2spk", "spk2gender") if self.gender_dependent and self.gender_labels else ()
        return (*AUDIO_FILES, *FEATURE_FILES, *labels)

    def deployable(self) -> Stage:
        return replace(self, gender_labels=False) if self.gender_dependent else self

    def _decode(
        self, recogniser: Recogniser, sides: Iterable[tuple[str, SideFeatures, str | None]]
    ) -> Tokens:
        """From each side's name, features and gender if known."""
        import numpy as np

        from sv_tools.arrays import offsets_of
        from sv_tools.tokens.streams import Tokens

        decoded = {
            side: recogniser.recognise(features, gender if self.gender_dependent else "any", self.penalty)
            for side, features, gender in sides
        }
        offsets = offsets_of([len(side.phones) for side in decoded.values()])
        return Tokens(
            sides=list(decoded),
            offsets=offsets,
            vocabulary=recogniser.phones,
            ids=np.concatenate([side.phones for side in decoded.values()]),
            opens=np.isin(np.arange(offsets[-1]), offsets),
            starts=np.concatenate([side.starts for side in decoded.values()]),
            durations=np.concatenate([side.durations for side in decoded.values()]),
        )

    def _features(self, run: Run) -> FeatureSet:
        from sv_tools.formats.datadir import read_data_dir
        from sv_tools.formats.features import is_data_dir, read_features
        from sv_tools.formats.recordings import recordings_of
        from sv_tools.stages.common.audio_features import audio_features, first_sample_rate
        from sv_tools.stages.common.checks import require_same_chain

        source, chain = run["features"], run.chain_of("phones")
        if not (is_data_dir(source) and chain):
            features = read_features(source)
            require_same_chain(chain, run.chain_of("features"), run["phones"], source)
            return features
        recordings, rate = recordings_of(read_data_dir(source), self.channel), chain[0]["sample_rate"]
        if (source_rate := first_sample_rate(recordings) or rate) < rate:
            raise InputError(
                f"{run['phones']} needs {rate} Hz audio, and {source} has {source_rate} Hz. "
                f"Use a recogniser trained with --sample-rate={source_rate}."
            )
        return audio_features(front_end_of(chain[0]), rate, recordings)

    def run(self, run: Run) -> Sharded:
        from sv_tools.arrays import digest
        from sv_tools.formats.datadir import read_data_dir
        from sv_tools.formats.features import is_data_dir
        from sv_tools.formats.mixtures import read_recogniser
        from sv_tools.stages.common.side_vectors import side_keys
        from sv_tools.stages.common.token_shards import tokens_output, write_tokens

        recogniser, features = read_recogniser(run["phones"]), self._features(run)
        data, genders = run.step.inputs.get("genders", run["features"]), {}
        if self.gender_dependent and self.gender_labels and is_data_dir(data):
            genders = read_data_dir(data).labels("gender")
        link = {
            "stage": self.name,
            "phones": run.records["phones"].fingerprint,
            "penalty": self.penalty,
            "gender_dependent": self.gender_dependent,
        }

        def read(place: int) -> tuple[str, SideFeatures, str | None]:
            return features.sides[place], features.read(place), genders.get(features.sides[place])

        def decode(places: Sequence[int], folder: Path, number: int) -> Arrays:
            return write_tokens(self._decode(recogniser, each_checked(read, places)), folder, number)

        def merge(shards: Sequence[Shard]) -> Output:
            return tokens_output(run, shards, "phones", [*run.chain_of("phones"), link])

        keys = zip(side_keys(run, features), features.sides, strict=True)
        items = [digest(f"{key} {genders.get(side)}".encode()) for key, side in keys]
        return Sharded(items, link, decode, merge, kept=True)

    def one_side(self, side: OneSide) -> Tokens:
        from sv_tools.formats.mixtures import read_recogniser

        features = side.latest.get("features") or side.sample.features(
            front_end_of(side.record.chain[0], keep_music=side.record.settings.get("keep_music", False))
        )
        return self._decode(read_recogniser(side.model("phones")), [(side.sample.name, features, None)])
