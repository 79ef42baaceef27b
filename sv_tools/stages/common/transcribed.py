"""Transcribed or labelled speech, as examples for training a phone recogniser."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from sv_tools.acoustic.features import Utterance
from sv_tools.arrays import Array
from sv_tools.errors import some
from sv_tools.formats import words
from sv_tools.formats.datadir import DataDir
from sv_tools.formats.recordings import recordings_of
from sv_tools.formats.tokens import read_label_rows
from sv_tools.stages.clean_phones import CleanPhones
from sv_tools.stages.common.audio_features import sides_of
from sv_tools.stages.extract_cepstra import ExtractCepstra
from sv_tools.tokens import espeak, training

log = logging.getLogger(__name__)

_LONGEST_FRAMES = 12000  # alignment takes memory in the square of an utterance's length
_MOST_FRAMES = 5_000_000  # 14 hours: monophones gain nothing from more
type Spoken = tuple[list[list[str]], Array | None]  # an utterance's words as phones, and perhaps their times


def spoken_from_text(
    data: DataDir, lexicon_file: Path | None, voice: str | None
) -> tuple[dict[str, Spoken], dict[str, int]]:
    """The utterances as phones, and the counts of the words that have no pronunciation."""
    texts = {
        name: [
            word for found in words.words_of(text.split()).to_list() for word in found if word[0] not in "[<"
        ]
        for name, text in data.transcripts().select("utterance", "text").iter_rows()
    }
    vocabulary = sorted({word for text in texts.values() for word in text})
    lexicon = words.read_lexicon(lexicon_file) if lexicon_file else {}
    if voice:
        lexicon = espeak.pronounce([word for word in vocabulary if word not in lexicon], voice) | lexicon
    elif not lexicon_file:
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


def spoken_from_labels(source: str, data: DataDir) -> dict[str, Spoken]:
    rows = read_label_rows(data, source, phones=True)
    rows = rows.filter(
        ~pl.col("token").str.to_lowercase().is_in([label.lower() for label in CleanPhones.silence])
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


def _utterances(data: DataDir, front_end: ExtractCepstra) -> Iterator[tuple[str, str, Utterance]]:
    assert front_end.sample_rate is not None
    for recording in recordings_of(data, None):
        for side, (names, features) in sides_of(front_end, front_end.sample_rate, recording).items():
            for name, utterance in zip(names, features.utterances, strict=True):
                yield side, name, utterance


def training_examples(
    data: DataDir, front_end: ExtractCepstra, spoken: Mapping[str, Spoken], phones: Sequence[str]
) -> tuple[list[training.Example], list[str]]:
    """The examples, and the utterances that are too long to be any."""
    number, genders = {phone: index for index, phone in enumerate(phones)}, data.labels("gender")
    examples, too_long, total, shift = [], [], 0, front_end.frame_shift / 1000
    for side, name, utterance in _utterances(data, front_end):
        if len(utterance.frames) > _LONGEST_FRAMES:
            too_long.append(name)
        elif name in spoken and len(utterance.frames):
            assert utterance.speech is not None
            pronounced, times = spoken[name]
            spans = None if times is None else ((times - utterance.start) / shift).round().astype(int)
            numbered = [[number[phone] for phone in word] for word in pronounced]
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
    return examples, too_long
