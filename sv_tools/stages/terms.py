"""read-tokens, clean-phones and count-ngrams."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.acoustic.features import FRAME_SECONDS, SideFeatures
from sv_tools.acoustic.speech import speech_marks
from sv_tools.arrays import Array, Arrays, joined
from sv_tools.errors import InputError, some
from sv_tools.formats import counts
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.features import FeatureSet, is_data_dir, read_features
from sv_tools.formats.token_sources import TokenSource, label_source, token_source
from sv_tools.formats.tokens import ctm_text
from sv_tools.formats.words import read_word_list
from sv_tools.settings import Counting, Mfcc, PhoneCleaning, TokenImport
from sv_tools.stages.work import Product, Work, content_order, warn_empty
from sv_tools.tokens import cleanup
from sv_tools.tokens.ngrams import count_terms, find_terms, masked
from sv_tools.tokens.patterns import needs_times
from sv_tools.tokens.streams import Tokens

# For speech marks alone.
MARKING = Mfcc(sample_rate=8000, num_ceps=1, deltas=0, speech="mark", crosstalk=True)


def _map_parts(work: Work, source: TokenSource, function: Callable[[int, Tokens], Arrays]) -> list[Arrays]:
    (dealt,) = work.map(lambda _: {"timed": np.array(source.deal(work.scratch))}, [0])
    return work.map(
        lambda number: function(number, source.part(work.scratch, number, bool(dealt["timed"]))),
        range(len(source.parts)),
    )


def store_part(work: Work, number: int, tokens: Tokens) -> Arrays:
    (work.scratch / f"{number}.ctm").write_text(ctm_text(tokens), encoding="utf-8")
    sizes = np.diff(tokens.offsets)
    return {"sides": np.array(tokens.sides), "sizes": sizes, "timed": np.array([tokens.starts is not None])}


def stored_tokens(work: Work, parts: Sequence[Arrays], what: str) -> Product:
    """From what `store_part` returned."""
    with (work.folder / "tokens.ctm").open("wb") as whole:
        whole.writelines((work.scratch / f"{number}.ctm").read_bytes() for number in range(len(parts)))
    index = joined(parts)
    sides = index["sides"].tolist()
    return Product(
        texts={"sides": "".join(f"{side}\n" for side in sides)},
        details={"timed": bool(index["timed"].all()), **warn_empty(sides, index["sizes"], what)},
    )


def read_tokens(options: TokenImport, work: Work) -> Product:
    source = label_source(read_data_dir(work["data"]), options.source, options.phones, options.tier)
    parts = _map_parts(work, source, partial(store_part, work))
    chain = [{"stage": work.step.name, "phones": True}] if options.phones else []
    return replace(stored_tokens(work, parts, "tokens"), chain=chain)


def marks_of(side: SideFeatures) -> Array:
    """Where a side has speech, as (start, end) in seconds."""
    spans = [
        u.start
        + FRAME_SECONDS
        * np.column_stack(speech_marks(np.ones(len(u.frames), bool) if u.speech is None else u.speech))
        for u in side.utterances
    ]
    return np.concatenate(spans)


def _marked(source: Path) -> FeatureSet | None:
    """Features that mark speech, or a data directory's audio. With neither, segments have already done the
    choosing."""
    if not is_data_dir(source):
        return read_features(source)
    if not (source / "wav.scp").exists():
        return None
    from sv_tools.stages.recordings import audio_features, recordings_of

    return audio_features(MARKING, 8000, recordings_of(read_data_dir(source), None))


def clean_phones(options: PhoneCleaning, work: Work) -> Product:
    if any(link.get("speech") == "drop" for link in work.chain_of("features")):
        raise InputError(
            f"{work['features']} lacks the frames without speech, so its times are lost. "
            "Extract with --speech=mark."
        )
    source, features = token_source(work["tokens"], timed=True), _marked(work["features"])
    place = {side: index for index, side in enumerate(features.sides if features else source.sides)}
    if missing := [side for side in source.sides if side not in place]:
        raise InputError(
            f"{work['features']} lacks the sides {some(missing)}. "
            "Give the features or data that the phones came from."
        )

    def clean(number: int, tokens: Tokens) -> Arrays:
        marks = [marks_of(features.read(place[side])) for side in tokens.sides] if features else None
        return store_part(work, number, cleanup.clean_phones(options, tokens, marks))

    product = stored_tokens(work, _map_parts(work, source, clean), "phones")
    return replace(product, chain=work.extended("tokens", **work.step.content))


def with_word_lists(tokens: Tokens, lists: dict[str, Any]) -> Tokens:
    """Apply the lists that count-ngrams keeps in its record."""
    dropped, kept = lists["drop_words"], lists["keep_words"]
    return (
        tokens
        if dropped is None and kept is None
        else masked(tokens, frozenset(dropped or ()), None if kept is None else frozenset(kept))
    )


def _word_lists(options: Counting) -> dict[str, Any]:
    paths = {"drop_words": options.drop_words, "keep_words": options.keep_words}
    return {name: path and read_word_list(path) for name, path in paths.items()}


def listed_terms(options: Counting, source: Path, sides: Sequence[str]) -> Iterator[tuple[str, int, str]]:
    """(side, count, term) for these sides, or for all."""
    tokens = with_word_lists(token_source(source, needs_times(options)).whole(), _word_lists(options))
    if unknown := set(sides) - set(tokens.sides):
        raise InputError(f"{source} has no side {some(sorted(unknown))}. Check the id.")
    for at, side in enumerate(tokens.sides):
        if side in sides or not sides:
            yield from (
                (side, len(found.tokens), found.term)
                for found in find_terms(options, tokens.part(slice(at, at + 1)))
            )


def count_ngrams(options: Counting, work: Work) -> Product:
    lists = _word_lists(options)

    def count(number: int, tokens: Tokens) -> Arrays:
        counted = count_terms(options, with_word_lists(tokens, lists))
        index = counts.write_part(work.scratch, number, counted)
        stretches = np.bincount(tokens.side_of_token[tokens.opens], minlength=len(tokens.sides))
        return index | {"sides": np.array(tokens.sides), "stretches": stretches}

    parts = _map_parts(work, token_source(work["tokens"], needs_times(options)), count)
    index = joined(parts)
    if not index["amounts"].any():
        raise InputError(f"No side of {work['tokens']} has any tokens. Check the transcripts or the audio.")
    details = lists | {"one_stretch_a_side": bool(index["stretches"].max() == 1)}
    details |= warn_empty(index["sides"].tolist(), index["amounts"], "tokens")
    order = content_order(index)
    counts.merge_parts(work.scratch, [part["sizes"] for part in parts], order, work.folder)
    return Product(
        {name: index[name][order] for name in ("sides", "amounts", "digests")},
        details=details,
        chain=work.extended("tokens", **work.step.content),
    )
