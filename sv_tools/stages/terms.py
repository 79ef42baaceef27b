"""read-tokens, clean-phones and count-ngrams."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.acoustic.features import FRAME_SECONDS, SideFeatures
from sv_tools.acoustic.speech import speech_marks
from sv_tools.arrays import Array
from sv_tools.errors import InputError, some
from sv_tools.formats import tokens as token_files
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.features import is_data_dir, read_features
from sv_tools.formats.vectors import counted, sparse_arrays
from sv_tools.formats.words import read_word_list
from sv_tools.memory import require_memory
from sv_tools.settings import Counting, Mfcc, PhoneCleaning, TokenImport
from sv_tools.stages.work import Product, Work, content_order, warn_empty
from sv_tools.tokens import cleanup
from sv_tools.tokens.ngrams import count_terms, find_terms, masked
from sv_tools.tokens.patterns import needs_times, patterns_of
from sv_tools.tokens.streams import Tokens

MARKING = Mfcc(
    sample_rate=8000, num_ceps=1, deltas=0, speech="mark", crosstalk=True
)  # for speech marks alone


def stored_tokens(tokens: Tokens, what: str) -> Product:
    details = {"timed": tokens.starts is not None, **warn_empty(tokens.sides, np.diff(tokens.offsets), what)}
    return Product(
        texts={
            "tokens.ctm": token_files.ctm_text(tokens),
            "sides": "".join(f"{side}\n" for side in tokens.sides),
        },
        details=details,
    )


def read_tokens(options: TokenImport, work: Work) -> Product:
    product = stored_tokens(token_files.import_tokens(read_data_dir(work["data"]), options), "tokens")
    return replace(product, chain=[{"stage": work.step.name, "phones": True}] if options.phones else [])


def marks_of(side: SideFeatures) -> Array:
    """Where a side has speech, as (start, end) in seconds."""
    spans = [
        u.start
        + FRAME_SECONDS
        * np.column_stack(speech_marks(np.ones(len(u.frames), bool) if u.speech is None else u.speech))
        for u in side.utterances
    ]
    return np.concatenate(spans)


def _speech(source: Path, sides: list[str]) -> list[Array] | None:
    """From features that mark speech, or a data directory's audio. With neither, segments have already
    done the choosing."""
    if not is_data_dir(source):
        features = read_features(source)
    elif (source / "wav.scp").exists():
        from sv_tools.stages.recordings import audio_features, recordings_of

        features = audio_features(MARKING, 8000, recordings_of(read_data_dir(source), None))
    else:
        return None
    marks = {side: marks_of(features.read(index)) for index, side in enumerate(features.sides)}
    if missing := [side for side in sides if side not in marks]:
        raise InputError(
            f"{source} lacks the sides {some(missing)}. Give the features or data that the phones came from."
        )
    return [marks[side] for side in sides]


def clean_phones(options: PhoneCleaning, work: Work) -> Product:
    if any(link.get("speech") == "drop" for link in work.chain_of("features")):
        raise InputError(
            f"{work['features']} lacks the frames without speech, so its times are lost. "
            "Extract with --speech=mark."
        )
    tokens = token_files.read_tokens(work["tokens"], timed=True)
    product = stored_tokens(
        cleanup.clean_phones(options, tokens, _speech(work["features"], tokens.sides)), "phones"
    )
    return replace(product, chain=work.extended("tokens", **work.step.content))


def with_word_lists(tokens: Tokens, lists: dict[str, Any]) -> Tokens:
    """Apply the lists that count-ngrams keeps in its record."""
    dropped, kept = lists["drop_words"], lists["keep_words"]
    return (
        tokens
        if dropped is None and kept is None
        else masked(tokens, frozenset(dropped or ()), None if kept is None else frozenset(kept))
    )


def _countable(options: Counting, source: Path) -> tuple[Tokens, dict[str, Any]]:
    lists = {
        name: path and read_word_list(path)
        for name, path in [("drop_words", options.drop_words), ("keep_words", options.keep_words)]
    }
    return with_word_lists(token_files.read_tokens(source, needs_times(options)), lists), lists


def listed_terms(options: Counting, source: Path, sides: Sequence[str]) -> Iterator[tuple[str, int, str]]:
    """(side, count, term) for these sides, or for all."""
    tokens, _ = _countable(options, source)
    if unknown := set(sides) - set(tokens.sides):
        raise InputError(f"{source} has no side {some(sorted(unknown))}. Check the id.")
    for at, side in enumerate(tokens.sides):
        if side in sides or not sides:
            yield from (
                (side, len(found.tokens), found.term)
                for found in find_terms(options, tokens.part(slice(at, at + 1)))
            )


def count_ngrams(options: Counting, work: Work) -> Product:
    tokens, lists = _countable(options, work["tokens"])
    if not len(tokens.ids):
        raise InputError(f"No side of {work['tokens']} has any tokens. Check the transcripts or the audio.")
    require_memory(
        50.0 * len(tokens.ids) * len(patterns_of(options)),
        f"Counting {len(tokens.ids):,} tokens",
        "Ask for more memory (--mem), or count fewer orders, patterns or sides.",
    )
    counts = count_terms(options, tokens, work.map)
    details = lists | {"one_stretch_a_side": bool(tokens.opens.sum() == np.count_nonzero(counts["amounts"]))}
    details |= warn_empty(tokens.sides, counts["amounts"], "tokens")
    vectors = counted(tokens.sides, counts).take(content_order(counts))
    counts |= sparse_arrays(vectors.matrix) | {
        "sides": np.array(vectors.ids),
        "amounts": vectors.amounts,
        "digests": vectors.digests,
    }
    return Product(counts, details=details, chain=work.extended("tokens", **work.step.content))
