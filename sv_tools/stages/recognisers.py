"""train-phones and train-units."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from sv_tools.acoustic.features import FRAME_SECONDS, Utterance
from sv_tools.arrays import Array
from sv_tools.errors import InputError, some
from sv_tools.formats import words
from sv_tools.formats.datadir import DataDir, read_data_dir
from sv_tools.formats.features import read_features
from sv_tools.formats.mixtures import named_arrays
from sv_tools.formats.splits import Split
from sv_tools.formats.tokens import read_label_rows
from sv_tools.settings import Mfcc, PhoneCleaning, PhoneTraining, UnitTraining
from sv_tools.stages.mixtures import speech_sample
from sv_tools.stages.recordings import front_end_link, recordings_of, sides_of
from sv_tools.stages.work import Product, Work
from sv_tools.tokens import espeak, training
from sv_tools.tokens.hmm import SILENCE, Recogniser

log = logging.getLogger(__name__)

FRONT_END = Mfcc(num_ceps=12, energy=True, deltas=2, speech="mark", crosstalk=True, normalise="mean")
_LONGEST_FRAMES = 12000  # alignment takes memory in the square of an utterance's length
_MOST_FRAMES = 5_000_000  # 14 hours: monophones gain nothing from more
_UNIT_FRAMES = 1000  # for each state
Spoken = tuple[list[list[str]], Array | None]  # an utterance's words as phones, and perhaps the phones' times


def _from_text(options: PhoneTraining, data: DataDir) -> tuple[dict[str, Spoken], dict[str, int]]:
    """The utterances as phones, and the counts of the words that have no pronunciation."""
    texts = {
        name: [
            word for found in words.words_of(text.split()).to_list() for word in found if word[0] not in "[<"
        ]
        for name, text in data.transcripts().select("utterance", "text").iter_rows()
    }
    vocabulary = sorted({word for text in texts.values() for word in text})
    lexicon = words.read_lexicon(options.lexicon) if options.lexicon else {}
    if options.espeak:
        lexicon = (
            espeak.pronounce([word for word in vocabulary if word not in lexicon], options.espeak) | lexicon
        )
    elif not options.lexicon:
        lexicon = {word: [letter for letter in word if letter not in "'-"] for word in vocabulary}
    missing = Counter(word for text in texts.values() for word in text if word not in lexicon)
    if missing:
        log.warning(
            "%d words (%d of %d spoken) have no pronunciation, and teach nothing: %s. "
            "Add them to --lexicon, or give --espeak.",
            len(missing),
            missing.total(),
            sum(map(len, texts.values())),
            some(word for word, _ in missing.most_common()),
        )
    unknown = {word: [training.UNKNOWN] * (len(word) // 2 + 1) for word in missing}
    spoken: dict[str, Spoken] = {
        name: ([lexicon.get(word) or unknown[word] for word in text], None)
        for name, text in texts.items()
        if text
    }
    return spoken, dict(missing.most_common())


def _from_labels(source: str, data: DataDir) -> dict[str, Spoken]:
    rows = read_label_rows(data, source, phones=True)
    rows = rows.filter(
        ~pl.col("token").str.to_lowercase().is_in([label.lower() for label in PhoneCleaning.silence])
    )
    spoken: dict[str, Spoken] = {}
    for name, phones, starts, durations in (
        rows.sort("start", maintain_order=True)
        .group_by("utterance")
        .agg("token", "start", "duration")
        .iter_rows()
    ):
        spoken[name] = (
            [[phone] for phone in phones],
            None if None in starts else np.column_stack([starts, np.add(starts, durations)]),
        )
    return spoken


def _utterances(data: DataDir, rate: int) -> Iterator[tuple[str, str, Utterance]]:
    for recording in recordings_of(data, None):
        for side, (names, features) in sides_of(
            replace(FRONT_END, sample_rate=rate), rate, recording
        ).items():
            yield from (
                (side, name, utterance) for name, utterance in zip(names, features.utterances, strict=True)
            )


def _stored(recogniser: Recogniser, **details: object) -> Product:
    arrays = named_arrays(
        {name: hmm.gmm.arrays() | {"loops": hmm.self_loops} for name, hmm in recogniser.variants.items()}
    )
    return Product(
        arrays,
        details={
            "names": list(recogniser.variants),
            "phones": recogniser.phones,
            "penalty": recogniser.penalty,
            **details,
        },
    )


def train_phones(options: PhoneTraining, work: Work) -> Product:
    data = read_data_dir(work["data"])
    spoken, missing = (
        (_from_labels(options.labels, data), {}) if options.labels else _from_text(options, data)
    )
    phones = [
        SILENCE,
        *sorted({phone for own, _ in spoken.values() for word in own for phone in word} - {SILENCE}),
    ]
    number, genders = {phone: index for index, phone in enumerate(phones)}, data.labels("gender")
    rate = options.sample_rate
    examples, too_long, total = [], [], 0
    for side, name, utterance in _utterances(data, rate):
        if len(utterance.frames) > _LONGEST_FRAMES:
            too_long.append(name)
        elif name in spoken and len(utterance.frames):
            assert utterance.speech is not None
            own, times = spoken[name]
            spans = None if times is None else ((times - utterance.start) / FRAME_SECONDS).round().astype(int)
            numbered = [[number[phone] for phone in word] for word in own]
            examples.append(
                training.Example(
                    name,
                    data.speakers[side],
                    genders.get(side),
                    utterance.frames,
                    utterance.speech,
                    numbered,
                    spans,
                )
            )
            if (total := total + len(utterance.frames)) > _MOST_FRAMES:
                log.warning(
                    "Only the first 14 hours are used. To choose which, give a smaller data directory."
                )
                break
    if too_long:
        log.warning(
            "%d utterances are over two minutes long and are not used: %s. Cut them with a segments file.",
            len(too_long),
            some(too_long),
        )
    if not examples or not set(phones) - {SILENCE, training.UNKNOWN}:
        raise InputError(
            f"{data.path} has no utterance under two minutes with audio and words that have "
            "pronunciations. Check the text, the lexicon and segments."
        )
    recogniser, failed = training.train_phones(phones, examples, options.gaussians)
    if failed:
        log.warning(
            "%d of %d utterances failed to align, having more phones than their frames allow: %s. "
            "Check their text.",
            len(failed),
            len(examples),
            some(failed),
        )
    log.info("%d phones, from %.0f minutes of speech at %d Hz", len(recogniser.phones), total / 6000, rate)
    product = _stored(recogniser, missing_words=missing, unaligned=failed + too_long)
    return replace(
        product,
        fitted_on={f"{options.corpus}-" * bool(options.corpus) + example.speaker for example in examples},
        chain=[front_end_link(FRONT_END, rate)],
    )


def train_units(options: UnitTraining, work: Work) -> Product:
    background = Split(work["split"]).background
    speech = speech_sample(
        read_features(work["features"]),
        list(background),
        _UNIT_FRAMES * options.units * options.states,
        contiguous=True,
    )
    recogniser = training.train_units(speech, options.units, options.states, options.seed)
    return replace(_stored(recogniser), fitted_on=set(background.values()))
