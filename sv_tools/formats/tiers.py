"""Which tiers of a Praat or ELAN file hold speech, and whose.

A tier's name may give its kind (`words`), its speaker (`Anna`), or both (`Anna - words`, `tx@Anna`).
"""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sv_tools.errors import InputError, some
from sv_tools.formats.markup import without_styles
from sv_tools.formats.spans import Span
from sv_tools.formats.texts import shortened
from sv_tools.formats.turns import Turn, Word

# Where a name has several kinds, as `ORT-MAU` has, the first listed here holds.
_KINDS = {
    "notes": (
        "break breaks comment comments event events ft gaze gesture gestures gloss glosses kan language "
        "lemma marker markers misc morph morpheme morphemes noise noises note notes pitch pos ref style "
        "syll syllable syllables tone tones topic translation"
    ),
    "words": "word words wrd ort token tokens mots",
    "phones": "phone phones phoneme phonemes phonetic phon phn segment segments mau",
    "utterances": (
        "default ipu ortho orthographic orthography phrase phrases sentence sentences speech text "
        "transcript transcription tx txt utt utterance utterances"
    ),
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_LONGEST_USUAL_WORD = 1.0  # seconds


@dataclass
class Tier:
    name: str
    labels: list[tuple[Span | None, str]]  # none is empty
    participant: str = ""
    dependent: bool = False  # it annotates another tier

    @cached_property
    def _name_parts(self) -> list[str]:
        return re.split(r"([\W_]+|(?<=[a-z])(?=[A-Z]))", self.name[:200])

    @cached_property
    def kind(self) -> str | None:
        found = {_KIND_OF.get(part.lower()) for part in self._name_parts}
        kind = next((kind for kind in _KINDS if kind in found), None)
        is_speech_segments = "segment" in self.name.lower() and self._single_share < 0.5
        return "utterances" if kind == "phones" and is_speech_segments else kind

    @property
    def speaker(self) -> str:
        rest = "".join(part for part in self._name_parts if part.lower() not in _KIND_OF)
        return self.participant.strip() or re.sub(r"^[\W_]+|[\W_]+$", "", rest)

    @cached_property
    def _single_share(self) -> float:
        return sum(len(text.split()) == 1 for _, text in self.labels) / max(len(self.labels), 1)

    @cached_property
    def times_words(self) -> bool:
        """Whether an interval is a word. A one-word utterance among longer ones is not."""
        spans = [span for span, _ in self.labels if span]
        if not spans or len(set(spans)) < len(self.labels):
            return False
        if self.kind == "words":
            return self._single_share > 0.5
        usual = statistics.median(end - start for start, end in spans)
        return self.kind is None and self._single_share == 1 and usual <= _LONGEST_USUAL_WORD

    @property
    def vocabulary(self) -> set[str]:
        return {word for _, text in self.labels for word in re.findall(r"\w+", text.casefold())}

    def turns(self, speaker: str | None, phones: bool) -> list[Turn]:
        turns = []
        for span, label in self.labels:
            text = label if phones else without_styles(label)
            turn = Turn(text, speaker, span, alias=self.name)
            if span and (phones or self.times_words) and len(text.split()) == 1:
                turn.words = [Word(text.strip(), span[0], span[1] - span[0])]
            turns.append(turn)
        return turns


def _rank(tier: Tier) -> tuple[bool, bool, bool, bool]:
    return (
        tier.kind == "words" and tier.times_words,
        not tier.dependent,
        tier.kind == "utterances",
        bool(tier.kind),
    )


def _speech_tiers(tiers: list[Tier], phones: bool) -> list[Tier]:
    wanted = ("phones",) if phones else ("words", "utterances")
    named = [tier for tier in tiers if tier.kind in wanted]
    plain = [tier for tier in tiers if tier.kind is None and not tier.dependent]
    if phones:
        return named or plain
    if not (common := [tier for tier in named if not tier.speaker]):
        return named + plain
    # Beside a tier for everyone's words, other tiers are speakers' only if they hold those same words.
    said = set().union(*(tier.vocabulary for tier in common))
    voices = [tier for tier in plain if len(tier.vocabulary & said) > 0.8 * len(tier.vocabulary)]
    owned = [tier for tier in named if tier.speaker]
    if len({tier.speaker for tier in owned + voices}) > 1:
        return owned + voices
    if any(tier.kind == "words" for tier in common):
        return common
    return named + plain


def turns_of_tiers(path: Path, tiers: list[Tier], phones: bool, chosen: str | None) -> list[Turn]:
    """Each speaker's best tier, or else the one that is `chosen` by name."""
    names = some((f"'{shortened(tier.name, 60)}'" for tier in tiers), 12)
    spoken = [tier for tier in tiers if tier.labels]
    if chosen:
        found = [tier for tier in tiers if tier.name.casefold() == chosen.casefold()]
        if len(found) != 1:
            raise InputError(f"{path} has the tiers {names}. Give --tier a name that just one of them has.")
        return found[0].turns(None, phones)
    if not (candidates := _speech_tiers(spoken, phones)):
        if _speech_tiers(tiers, phones):
            return []
        what = "phones" if phones else "words"
        raise InputError(
            f"{path} has no tier of {what}, only: {names or 'none'}. Add one, or name one '{what}'."
        )
    by_speaker = defaultdict(list)
    for tier in candidates:
        by_speaker[tier.speaker].append(tier)
    turns = []
    for speaker, speaker_tiers in by_speaker.items():
        best = [tier for tier in speaker_tiers if _rank(tier) == max(map(_rank, speaker_tiers))]
        if len(best) > 1:
            raise InputError(
                f"{path} has the tiers {names}, and it is not clear which to read. "
                "Rename them, so that each speaker has one tier named for the words."
            )
        turns += best[0].turns(speaker or (best[0].name if len(by_speaker) > 1 else None), phones)
    return turns
