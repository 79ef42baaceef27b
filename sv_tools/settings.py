"""Every stage's options. This module imports nothing heavy, so help and planning stay quick."""

from dataclasses import dataclass
from pathlib import Path

from sv_tools.options import option


@dataclass(frozen=True)
class NoOptions:
    pass


@dataclass(frozen=True)
class Protocol:
    folds: int | None = option(
        None, "Speaker-disjoint folds; auto gives up to 10, of 8 speakers or more.", low=2
    )
    sizes: tuple[int, ...] = option((1, 2, 4, 8, 16), "Enrolment sides a model.", low=1)
    seed: int = option(0, "Seed for folds and enrolments.", low=0)
    distinct: tuple[str, ...] = option((), "Labels, such as channel, that test and enrolment may not share.")
    topic_control: bool = option(False, "Keep targets on a new topic, and impostors on an enrolment's topic.")
    by_gender: bool = option(False, "Give each gender its own splits and background.")
    deploy: bool = option(
        False, "Add a split named 'all', with every speaker as background, for pack-system."
    )
    leave_out: tuple[str, ...] = option((), "Speakers to leave out of every background and trial.")


@dataclass(frozen=True)
class AudioInput:
    channel: str | None = option(None, "The channel (A, B, 1, 2...) to take from files that have several.")


@dataclass(frozen=True)
class FrontEnd(AudioInput):
    sample_rate: int | None = option(
        None, "Resample to this; auto gives 16000 or 8000, as the data allow.", low=2000, high=192000
    )
    max_rate: int = option(16000, "The highest rate that auto may choose.", low=8000, high=16000)
    frame_length: float = option(25.0, "Window in milliseconds. Frames start every 10 ms.", low=10, high=100)
    num_ceps: int = option(19, "Cepstral coefficients, not counting energy.", low=1, high=100)
    energy: bool = option(False, "Put log energy before the cepstra.")
    pitch: bool = option(False, "Add log pitch, voicing and their deltas, not normalised. Use 40 ms frames.")
    deltas: int = option(1, "Orders of deltas to add.", low=0, high=3)
    speech: str = option(
        "drop",
        "Drop frames without speech, mark them in vad.scp, or take all as speech.",
        among=("drop", "mark", "all"),
    )
    speech_threshold: float = option(
        0.2, "Where speech begins, from background (0) to loud speech (1).", low=0, high=1
    )
    keep_music: bool = option(False, "Let music and tones pass for speech, as for singing.")
    crosstalk: bool = option(
        False, "In two-channel calls, frames that the other channel dominates are not speech."
    )
    normalise: str = option(
        "mean-variance", "Over each side's speech.", among=("mean-variance", "mean", "none")
    )


@dataclass(frozen=True)
class Mfcc(FrontEnd):
    num_filters: int | None = option(None, "Mel filters; auto gives 24 at 8 kHz and 36 at 16 kHz.", low=2)
    linear: bool = option(False, "Space the filters evenly in Hz, not on the mel scale.")
    low_freq: float = option(100.0, "Lowest frequency in Hz.", low=0)
    high_freq: float = option(
        -200.0, "Highest frequency in Hz; if not positive, an offset from half the sample rate."
    )


@dataclass(frozen=True)
class Lpcc(FrontEnd):
    num_ceps: int = option(18, "Cepstral coefficients, not counting energy.", low=1, high=100)
    lpc_order: int | None = option(
        None, "Order of the all-pole model; auto gives 4 more than the rate in kHz.", low=1, high=100
    )


@dataclass(frozen=True)
class Glds:
    degree: int = option(3, "Highest degree of the monomials.", low=1, high=6)


@dataclass(frozen=True)
class GmmTraining:
    gaussians: int = option(
        128, "Gaussians in the mixture; fewer if there are under 100 frames for each.", low=1
    )
    seed: int = option(0, "Seed for splitting Gaussians.", low=0)


@dataclass(frozen=True)
class Supervector:
    relevance: float = option(8.0, "Frames' worth of prior in MAP adaptation.", low=0.001)
    variances: float = option(0.7, "Weight of the adapted variances, beside the means.", low=0)


@dataclass(frozen=True)
class PhoneTraining:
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


@dataclass(frozen=True)
class UnitTraining:
    units: int = option(
        192, "Units to learn; fewer if there are under 100 frames for each state.", low=2, high=2048
    )
    states: int = option(2, "States a unit.", low=1, high=5)
    seed: int = option(0, "Seed; other seeds give other units.", low=0)


@dataclass(frozen=True)
class PhoneDecoding(AudioInput):
    gender_dependent: bool = option(
        True, "Use gender-dependent models where there are any: by spk2gender, or else by likelihood."
    )
    penalty: float | None = option(
        None, "Log-likelihood cost of entering a phone; auto takes the model's own."
    )


@dataclass(frozen=True)
class PhoneCleaning:
    silence: tuple[str, ...] = option(
        ("sil", "sp", "pau", "h#", "<eps>", "silB", "silE"), "Labels of silence, in any case."
    )
    long_silence: float = option(0.5, "Silences longer than this many seconds end a stretch.", low=0)
    min_frames: int = option(3, "Drop phones with fewer 10 ms frames.", low=0)


@dataclass(frozen=True)
class WordDecoding(AudioInput):
    model: str = option("facebook/wav2vec2-base-960h", "A Hugging Face speech recogniser, by name or folder.")
    language: str | None = option(None, "The language, for Whisper models; auto detects it.")


@dataclass(frozen=True)
class TokenImport:
    source: str = option(
        "words.ctm", "A CTM, MLF or folder of TextGrid or label files, in the data directory."
    )
    phones: bool = option(False, "The tokens are phones: keep their case and punctuation.")
    tier: str | None = option(None, "The TextGrid tier; auto takes the one named for words or phones.")


@dataclass(frozen=True)
class Counting:
    orders: tuple[int, ...] = option((1, 2), "N-gram orders.", low=1, high=10)
    patterns: tuple[str, ...] = option(
        (), "Further families of terms, such as word+duration; see docs/methods.md."
    )
    stretches: bool | None = option(
        None,
        "Count where utterances begin and end; auto does for phones and timing patterns, by their times.",
    )
    drop_words: Path | None = option(None, "A list of words, such as names, to replace by <other>.")
    keep_words: Path | None = option(None, "A list of words; all others are replaced by <other>.")


@dataclass(frozen=True)
class Weighting:
    scheme: str | None = option(
        None,
        "auto gives learnt for counts and rms for GLDS.",
        among=("probability", "tfidf", "tfllr", "log", "learnt", "rms"),
    )
    discount: float = option(
        0.0, "Raise counts to the power 1 − discount; 1 gives present/absent.", low=0, high=1
    )
    floor: float | None = option(
        None,
        "Ignore terms in fewer background sides than this, or than this share if under 1. 1 keeps all.",
        low=0,
    )


@dataclass(frozen=True)
class Nap:
    alpha: float = option(0.0, "Weight of W_channel, which draws different channels together.", low=0)
    beta: float = option(1.0, "Weight of W_ss, which draws each speaker's sides together.", low=0)
    gamma: float = option(0.0, "Weight of W_speaker, which pushes different speakers apart.", low=0)
    corank: int | None = option(
        None, "Directions to remove; auto gives up to --max-corank, as the data support.", low=0
    )
    max_corank: int = option(64, "The most that auto may choose.", low=0)
    normalise: bool = option(
        False, "Divide each term by its number of pairs, so that the weights are comparable."
    )
    channel_means: bool = option(False, "Remove the differences of the channel means, with no eigenproblem.")
    channel_label: str = option("channel", "The label that W_channel uses, such as topic.")
    soft: bool = option(False, "Shrink each direction to the level of the weakest, in place of removing it.")
    centre: bool = option(False, "Subtract the background's mean.")
    unit_length: bool = option(False, "Scale the projected vectors to unit length.")
    space: str | None = option(
        None, "Where to solve the eigenproblem; auto chooses by size.", among=("expansion", "kernel")
    )


@dataclass(frozen=True)
class NapTrimming:
    corank: int | None = option(None, "Directions to keep removing; auto keeps all.", low=0)


@dataclass(frozen=True)
class Training:
    cohort: int = option(
        0, "Also train this many one-side models of background speakers, for T- and S-norm.", low=0
    )


@dataclass(frozen=True)
class Mean(Training):
    cohort: int = option(
        2000, "Also train this many one-side models of background speakers, for T- and S-norm.", low=0
    )


@dataclass(frozen=True)
class Svm(Training):
    cost: float = option(1.0, "C, the cost of a margin error.", low=1e-9)
    solver: str | None = option(
        None, "auto chooses by size; all solve the same problem.", among=("gram", "working-set", "liblinear")
    )


@dataclass(frozen=True)
class Llr(Training):
    smoothing: float = option(
        0.5, "The background's share in each speaker's probabilities.", low=1e-6, high=1
    )


@dataclass(frozen=True)
class Scoring:
    norm: str = option("none", "Z-, T- or S-norm, from background cohorts.", among=("none", "z", "t", "s"))
    top: int | None = option(
        None, "Adaptive: use only this many of the highest cohort scores; auto uses all.", low=5
    )


@dataclass(frozen=True)
class Fusion:
    weights: tuple[float, ...] = option((), "A weight for each score file; equal if none are given.")
    prior: float = option(
        0.5, "The target prior at which the logistic regression is weighted.", low=1e-4, high=0.9999
    )


@dataclass(frozen=True)
class Evaluation:
    by: tuple[str, ...] | None = option(
        None,
        "Breakdowns: size, gender, channel, any side2LABEL, or several joined by +; "
        "auto takes what is known.",
    )
    resamples: int | None = option(
        None, "Resamplings of the speakers, for 95% intervals; auto is 200 where speakers are known.", low=0
    )
