"""train-phones."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sv_tools import options
from sv_tools.errors import InputError, some
from sv_tools.options import option
from sv_tools.resources import SHARE
from sv_tools.stages.contract import (
    AUDIO_FILES,
    CorpusSize,
    Output,
    Run,
    Stage,
)
from sv_tools.stages.extract_cepstra import ExtractMfcc

if TYPE_CHECKING:
    from sv_tools.tokens.hmm import Recogniser

log = logging.getLogger(__name__)


def recogniser_output(recogniser: Recogniser, **details: object) -> Output:
    from sv_tools.formats.mixtures import named_arrays

    variants = {
        name: hmm.gmm.arrays() | {"loops": hmm.self_loops} for name, hmm in recogniser.variants.items()
    }
    return Output(
        named_arrays(variants),
        details={
            "names": list(variants),
            "phones": recogniser.phones,
            "penalty": recogniser.penalty,
            **details,
        },
    )


@dataclass(frozen=True)
class TrainPhones(Stage):
    """A phone recogniser, from transcripts or phone labels."""

    name = "train-phones"
    inputs = ("data",)
    makes = "phones"
    in_streams = False

    lexicon: Path | None = option(None, "Pronunciations, one 'word phone...' a line.")
    espeak: str | None = option(None, "Take pronunciations from this eSpeak NG voice, such as de.")
    labels: str | None = option(
        None, "Train from this CTM, MLF or label folder in the data directory, not from text."
    )
    gaussians: int = option(4, "Gaussians a state.", low=1, high=256)
    sample_rate: int = option(
        8000, "The rate that the recogniser works at; at 8000 it serves any audio.", low=2000, high=192000
    )
    corpus: str = option(
        "", "Record speakers as CORPUS-ID, so that the leakage check cannot confuse them with others."
    )
    credit: str = option("", "The speech's source and licence, kept with the model.")

    def files_read(self) -> tuple[str, ...]:
        return (*AUDIO_FILES, "utt2spk", "spk2gender", self.labels or "text")

    def gigabytes(self, size: CorpusSize) -> float:
        return 4

    def run(self, run: Run) -> Output:
        from sv_tools.formats.datadir import read_data_dir
        from sv_tools.stages.common.transcribed import spoken_from_labels, spoken_from_text, training_examples
        from sv_tools.tokens import training
        from sv_tools.tokens.hmm import SILENCE

        data = read_data_dir(run["data"])
        missing: dict[str, int] = {}
        if self.labels:
            spoken = spoken_from_labels(self.labels, data)
        else:
            spoken, missing = spoken_from_text(data, self.lexicon, self.espeak)
        heard = {phone for words, _ in spoken.values() for word in words for phone in word}
        phones = [SILENCE, *sorted(heard - {SILENCE})]
        front_end = ExtractMfcc(
            **options.read_config(ExtractMfcc, SHARE / "conf/phones.conf"), sample_rate=self.sample_rate
        )
        examples, too_long = training_examples(data, front_end, spoken, phones)
        if not examples or not heard - {SILENCE, training.UNKNOWN}:
            raise InputError(
                f"{data.path} has no utterance under two minutes with audio and words that have "
                "pronunciations. Check the text, the lexicon and segments."
            )
        recogniser, failed = training.train_phones(phones, examples, self.gaussians)
        if failed:
            log.warning(
                "%d of %d utterances failed to align, having more phones than their frames allow: %s. "
                "Check their text.",
                len(failed),
                len(examples),
                some(failed),
            )
        minutes = sum(len(example.frames) for example in examples) / 6000
        log.info(
            "%d phones, from %.0f minutes of speech at %d Hz",
            len(recogniser.phones),
            minutes,
            self.sample_rate,
        )
        prefix = f"{self.corpus}-" if self.corpus else ""
        return replace(
            recogniser_output(recogniser, missing_words=missing, unaligned=failed + too_long),
            fitted_on={prefix + example.speaker for example in examples},
            chain=[front_end.link(self.sample_rate)],
        )
