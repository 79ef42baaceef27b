"""phone-decode and word-decode."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from sv_tools.arrays import Arrays, offsets_of
from sv_tools.errors import InputError
from sv_tools.formats.audio import sample_rate_of, stream_audio
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.features import FeatureSet, is_data_dir, read_features
from sv_tools.formats.mixtures import read_recogniser
from sv_tools.formats.tokens import to_tokens
from sv_tools.settings import PhoneDecoding, WordDecoding
from sv_tools.stages.terms import store_part, stored_tokens
from sv_tools.stages.work import Product, Work, require_same_chain, shards_of
from sv_tools.tokens import transcriber
from sv_tools.tokens.streams import Tokens

if TYPE_CHECKING:
    from sv_tools.stages.recordings import Recording
    from sv_tools.tokens.hmm import TimedPhones


def phone_tokens(sides: Sequence[str], phones: list[str], decoded: Sequence["TimedPhones"]) -> Tokens:
    offsets = offsets_of([len(side.phones) for side in decoded])
    opens = np.isin(np.arange(offsets[-1]), offsets)
    ids = np.concatenate([side.phones for side in decoded])
    starts = np.concatenate([side.starts for side in decoded])
    durations = np.concatenate([side.durations for side in decoded])
    return Tokens(list(sides), offsets, phones, ids, opens, starts, durations)


def _features(options: PhoneDecoding, work: Work) -> FeatureSet:
    source, chain = work["features"], work.chain_of("phones")
    if not (is_data_dir(source) and chain):
        features = read_features(source)
        require_same_chain(chain, work.chain_of("features"), work["phones"], source)
        return features
    from sv_tools.stages.recordings import audio_features, front_end_of, recordings_of

    recordings, rate = recordings_of(read_data_dir(source), options.channel), chain[0]["sample_rate"]
    if (own := sample_rate_of(recordings[0].source)) < rate:
        raise InputError(
            f"{work['phones']} needs {rate} Hz audio, and {source} has {own} Hz. "
            f"Use a recogniser trained with --sample-rate={own}."
        )
    return audio_features(front_end_of(chain[0]), rate, recordings)


def phone_decode(options: PhoneDecoding, work: Work) -> Product:
    recogniser = read_recogniser(work["phones"])
    features = _features(options, work)
    data = work.step.inputs.get("genders", work["features"])
    genders = read_data_dir(data).labels("gender") if is_data_dir(data) else {}
    if not options.gender_dependent:
        genders = dict.fromkeys(features.sides, "any")

    def decode(shard: tuple[int, slice]) -> Arrays:
        number, part = shard
        decoded = [
            recogniser.recognise(features.read(side), genders.get(features.sides[side]), options.penalty)
            for side in range(part.start, part.stop)
        ]
        return store_part(work, number, phone_tokens(features.sides[part], recogniser.phones, decoded))

    product = stored_tokens(work, work.map(decode, shards_of(len(features.sides))), "phones")
    link = {
        "stage": work.step.name,
        "phones": work.records["phones"].fingerprint,
        "penalty": options.penalty,
        "gender_dependent": options.gender_dependent,
    }
    return replace(product, chain=[*work.chain_of("phones"), link])


def recognised_words(options: WordDecoding, recording: "Recording") -> Arrays:
    """The `sides`, `words`, `starts` and `durations` of one recording's words."""
    from sv_tools.stages.recordings import cut

    found: dict[str, list[object]] = {name: [] for name in ("sides", "words", "starts", "durations")}
    with stream_audio(recording.source, transcriber.RATE) as (blocks, _, _):
        pending: dict[int, transcriber.Transcriber] = defaultdict(
            lambda: transcriber.Transcriber(options.model, options.language)
        )
        for number, samples in cut(recording.source, recording.segments, blocks, transcriber.RATE):
            segment = recording.segments[number]
            for word, start, duration in pending[number].feed(samples):
                for name, value in zip(
                    found, (segment.side, word, segment.start + start, duration), strict=True
                ):
                    found[name].append(value)
    return {
        name: np.array(values, str if name in ("sides", "words") else float) for name, values in found.items()
    }


def word_tokens(sides: Sequence[str], found: Arrays) -> Tokens:
    columns = {
        "side": found["sides"].tolist(),
        "start": found["starts"].round(3),
        "duration": found["durations"].round(3),
        "token": found["words"].tolist(),
    }
    rows = pl.DataFrame(columns, schema_overrides={"side": pl.String, "token": pl.String})
    return to_tokens(rows.with_columns(stretch=0), sides, words=True)


def word_decode(options: WordDecoding, work: Work) -> Product:
    from sv_tools.stages.recordings import recordings_of

    recordings = recordings_of(read_data_dir(work["data"]), options.channel)

    def decode(number: int) -> Arrays:
        sides = sorted({segment.side for segment in recordings[number].segments})
        return store_part(work, number, word_tokens(sides, recognised_words(options, recordings[number])))

    product = stored_tokens(work, work.map(decode, range(len(recordings))), "words")
    return replace(
        product, chain=[{"stage": work.step.name, "model": options.model, "language": options.language}]
    )
