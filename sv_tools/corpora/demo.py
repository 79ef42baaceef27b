"""A small corpus of synthetic speakers, who differ in voice, wording and timing, on two simulated
channels."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from sv_tools.arrays import Array
from sv_tools.corpora.entries import Entry, new_data_dir, write_entries, write_texts
from sv_tools.formats import audio
from sv_tools.tokens import espeak

NOTE = (
    "SYNTHETIC speech (eSpeak NG) on SIMULATED channels. "
    "These figures show that the tools run, and say nothing about real speech."
)
_RATE = 8000
_SENTENCES = 7
_VOICES = {"m": ["m1", "m3", "m7"], "f": ["f1", "f2", "f4"]}
_OPENINGS = "well|so|um|uh|you know|i mean|actually|oh|yeah|look|anyway|honestly|right|now"
_OPINIONS = "i think|i guess|i suppose|it seems|they say|i reckon|i believe|maybe|i feel like|surely"
_DEGREES = "really|very|quite|pretty|rather|kind of|a bit|awfully|too|fairly"
_QUALITIES = "good|odd|nice|dear|tiring|easy|hard|useful|slow|fine|dull|great"
_ENDINGS = (
    "you see|and so on|or something|i suppose|to be fair|these days|and all that|for me|at least|of course"
)
_TOPICS = {
    "food": "the soup|fresh bread|that cheese|the market|cooking",
    "travel": "the train|our flight|the hotel|that road|packing",
    "garden": "the hedge|weeding|our lawn|the apple tree|that shed",
    "music": "the piano|that concert|singing|the old radio|our band",
}


@dataclass(frozen=True)
class _Speaker:
    voice: str
    words_a_minute: float
    pitch: float
    pause: float  # seconds between phrases
    habits: list[Array]  # for each slot of a sentence, the chance of each phrase


_SLOTS = [slot.split("|") for slot in (_OPENINGS, _OPINIONS, _DEGREES, _QUALITIES, _ENDINGS)]


def _phrases(speaker: _Speaker, topic: str, rng: np.random.Generator) -> Iterator[str]:
    for _ in range(_SENTENCES):
        opening, opinion, degree, quality, ending = (
            rng.choice(slot, p=chances) for slot, chances in zip(_SLOTS, speaker.habits, strict=True)
        )
        yield from (
            opening,
            f"{opinion} {rng.choice(_TOPICS[topic].split('|'))} is {degree} {quality}",
            ending,
        )


def _recording(
    speaker: _Speaker, topic: str, rng: np.random.Generator
) -> tuple[Array, list[tuple[float, float, str]]]:
    pace, pitch = speaker.words_a_minute * rng.normal(1, 0.05), speaker.pitch + rng.normal(0, 4)
    parts, words, time = [], [], 0.0
    for phrase in _phrases(speaker, topic, rng):
        for word in phrase.split():
            samples, rate = espeak.speak(
                word, speaker.voice, round(pace * rng.normal(1, 0.08)), round(pitch + rng.normal(0, 3)), 50
            )
            parts.append(samples := np.trim_zeros(samples))
            words.append((time, len(samples) / rate, word))
            time += len(samples) / rate
        parts.append(np.zeros(round(rate * speaker.pause * rng.lognormal(0, 0.6)), np.float32))
        time += len(parts[-1]) / rate
    return soxr.resample(np.concatenate(parts), rate, _RATE), words


def _through(samples: Array, channel: str, rng: np.random.Generator) -> Array:
    response = np.r_[1, 0.8 if channel == "dull" else -0.8, np.zeros(22)] + rng.normal(0, 0.12, 24)
    heard = np.convolve(samples, response, "same")
    return np.asarray(2000 * (heard / heard.std() + rng.normal(0, rng.uniform(0.03, 0.2), len(heard))))


def make_demo(output: Path, speakers: int, sessions: int, seed: int) -> None:
    rng, entries = np.random.default_rng(seed), []
    with new_data_dir(output, "make-demo-data", []) as folder:
        (folder / "audio").mkdir()
        for number in range(speakers):
            gender, name = "fm"[number % 2], f"synthetic{number:02d}"
            habits = [rng.dirichlet(np.full(len(slot), 0.7)) for slot in _SLOTS]
            speaker = _Speaker(
                f"en-us+{rng.choice(_VOICES[gender])}",
                rng.uniform(200, 290),
                rng.uniform(25, 75),
                rng.uniform(0.08, 0.4),
                habits,
            )
            for session in range(sessions):
                side = f"{name}-{session}"
                topic = str(rng.choice(list(_TOPICS)))
                channel = str(rng.choice(["dull", "bright"]))
                samples, words = _recording(speaker, topic, rng)
                audio.write_wav(folder / f"audio/{side}.wav", _through(samples, channel, rng), _RATE)
                text = " ".join(word for *_, word in words)
                (folder / f"audio/{side}.ctm").write_text(
                    "".join(f"{side} 1 {start:.4f} {length:.4f} {word}\n" for start, length, word in words)
                )
                (folder / f"audio/{side}.txt").write_text(text + "\n")
                location = str(output.absolute() / f"audio/{side}.wav")
                entries.append(
                    Entry(
                        side,
                        name,
                        {"session": side, "channel": channel, "topic": topic},
                        gender,
                        location,
                        text=text,
                        words=words,
                    )
                )
        write_entries(folder, entries)
        write_texts(folder, {"NOTE": NOTE + "\n"})
