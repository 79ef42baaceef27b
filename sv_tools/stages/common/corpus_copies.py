"""Finding the copies within a corpus, which would pass for other sessions of their speaker."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from sv_tools.acoustic import loudness
from sv_tools.arrays import Array, Arrays, digest
from sv_tools.corpora.sessions import joined_names
from sv_tools.errors import InputError, some
from sv_tools.evaluation.copies import Sketches, copies_among, copies_between
from sv_tools.formats.audio import Source, stream_audio
from sv_tools.formats.datadir import DataDir
from sv_tools.formats.dense import embeddings_file, read_embeddings
from sv_tools.formats.recordings import recordings_of
from sv_tools.formats.token_sources import token_source
from sv_tools.formats.transcripts import transcript_name
from sv_tools.stages.common.audio_features import recording_key
from sv_tools.stages.common.token_shards import by_token_parts
from sv_tools.stages.contract import Output, Run, Shard, Sharded
from sv_tools.tokens.phrases import phrase_sketches
from sv_tools.tokens.streams import Tokens

log = logging.getLogger(__name__)


def loudness_sketch(source: Source, *, without_music: bool = True) -> Array:
    meter = loudness.LoudnessMeter(without_music=without_music)
    with stream_audio(source, loudness.RATE) as (blocks, _, _):
        for block in blocks:
            meter.feed(block)
    return meter.finish()


def _shard_arrays(sketches: Mapping[str, Arrays]) -> Arrays:
    return {"sides": np.array(list(sketches), str), **Sketches.of(list(sketches.values())).arrays}


def by_sketches(run: Run, data: DataDir, finish: Callable[[dict[str, Arrays]], Output]) -> Sharded | Output:
    """Sketch each side, by its audio or else by its words or vector, and give the sketches to `finish`."""

    def merge(shards: Sequence[Shard]) -> Output:
        sketches = {}
        for shard in shards:
            stored = Sketches(shard.arrays)
            for side, contour, phrases in zip(
                shard.arrays["sides"].tolist(),
                stored.split("loudness"),
                stored.split("phrases"),
                strict=False,
            ):
                sketches[side] = {"loudness": contour, "phrases": phrases}
        return finish(sketches)

    def sketch_words(tokens: Tokens, folder: Path, number: int) -> Arrays:
        phrases = zip(tokens.sides, phrase_sketches(tokens), strict=True)
        return _shard_arrays({side: {"phrases": sketch} for side, sketch in phrases})

    def sketch_audio(places: Sequence[int], folder: Path, number: int) -> Arrays:
        sketches: dict[str, Arrays] = {}
        for place in places:
            try:
                # Finding music would double the cost, and a tune taken for a copy only loses a few trials.
                contour = loudness_sketch(recordings[place].source, without_music=False)
            except InputError:  # a front end that needs the recording will name its fault
                continue
            sketches |= {side: {"loudness": contour} for side in recordings[place].sides}
        return _shard_arrays(sketches)

    if data.has("wav.scp"):
        recordings = recordings_of(data, "A")  # a copy of a call has both its channels, so either will do
        return Sharded(list(map(recording_key, recordings)), "loudness", sketch_audio, merge, kept=True)
    if transcript_name(data.path, timed=False):
        return by_token_parts(run, token_source(data.path), sketch_words, merge)
    if embeddings_file(data):
        embeddings = read_embeddings(data).items()
        return finish(
            {
                side: {"digest": np.array(digest(np.array(vectors).tobytes()))}
                for side, vectors in embeddings
                if np.any(vectors)
            }
        )
    return finish({})


def copies_in(data: DataDir, sketches: Mapping[str, Arrays]) -> list[tuple[str, str]]:
    """The pairs of one speaker's sides, said to be of different sessions, that are the same recording."""
    sessions, sides_of, copies = data.labels("session"), defaultdict(list), []
    for side in sorted(sketches):
        sides_of[data.speakers[side]].append(side)
    for sides in sides_of.values():
        pairs = copies_among([sketches[side] for side in sides], [sessions[side] for side in sides])
        copies += [(sides[first], sides[second]) for first, second in pairs]
    if copies:
        log.warning(
            "Some sides are copies of one another, and are never tried against each other: %s",
            some((" = ".join(pair) for pair in copies), 20),
        )
    return copies


def require_no_copies(
    sketches: Mapping[str, Arrays], sides: Collection[str], others: Collection[str], places: str
) -> None:
    """No side may be the same recording as one of the others, whoever is said to speak in them."""
    first, second = (sorted(sketches.keys() & chosen) for chosen in (sides, others))
    pairs = copies_between([sketches[side] for side in first], [sketches[side] for side in second])
    if pairs:
        raise InputError(
            f"The same speech is in both {places}, which would flatter the results: "
            f"{some(f'{first[one]} = {second[other]}' for one, other in pairs)}. "
            "Take those speakers out of one, as with subset-data --without."
        )


def sessions_with_copies(sessions: dict[str, str], copies: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Side -> session, with the sessions that hold copies of one another joined."""
    names = joined_names((sessions[first], sessions[second]) for first, second in copies)
    return {side: names.get(session, session) for side, session in sessions.items()}
