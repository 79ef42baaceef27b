"""Every stage: its options, what it reads and makes, and how it shares work. Nothing heavy is imported
here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sv_tools import settings

DEPLOYED = "all"  # the split whose background is every speaker
AUDIO = ("wav.scp", "reco2file_and_channel")
_BACKGROUND = ("background",)


@dataclass(frozen=True)
class Sharing:
    """How idle jobs help with a step. Joining repeats the step's preparations."""

    # Seconds after the step first divides its work; with 0, they join as soon as it starts.
    join_after: float = 0
    last_map: int | None = 1  # they leave the rest to the step's owner; with None they stay to the end


_COUNTS_SIDES = ("0.2.0", 2)
_BY_TOKEN_PARTS = Sharing(last_map=2)


@dataclass(frozen=True)
class Stage:
    name: str
    summary: str
    options: type
    inputs: tuple[str, ...]  # roles, in command-line order; the last is what the stage acts on
    makes: str
    function: str  # module.function in this package
    # The files that matter in a split or data directory, so that other changes there redo nothing.
    reads: Callable[[Any], tuple[str, ...]] = lambda options: ()
    optional: Mapping[str, str] = field(default_factory=dict)  # further roles, given as --ROLE, with help
    many: bool = False  # the last input may be given several times
    sharing: Sharing | None = None
    # The release and stored format that last changed its results. Outputs from before that are stale.
    changed_in: tuple[str, int] = ("0.1.0", 1)

    @property
    def makes_file(self) -> bool:
        return self.makes in ("scores", "labels")


def _front_end(
    name: str, summary: str, options: type, inputs: str, makes: str, function: str, reads: Any
) -> Stage:
    return Stage(name, summary, options, tuple(inputs.split()), makes, function, reads, sharing=Sharing())


def _fitted(
    name: str, summary: str, options: type, source: str, makes: str, function: str, files: tuple[str, ...]
) -> Stage:
    return Stage(
        name,
        summary,
        options,
        ("split", source),
        makes,
        function,
        lambda _: (*files, "feats.scp", "vad.scp"),
        sharing=Sharing(4, None),
    )


def _trainer(name: str, summary: str, options: type) -> Stage:
    stage = _fitted(name, summary, options, "vectors", "models", "models.train", ("background", "enroll"))
    return replace(stage, changed_in=_COUNTS_SIDES)


def _audio(options: object) -> tuple[str, ...]:
    return AUDIO


def _features(options: object) -> tuple[str, ...]:
    return ("feats.scp", "vad.scp")


def _words(options: settings.Counting) -> tuple[str, ...]:
    from sv_tools.tokens.patterns import needs_times

    return (
        ("words.ctm", "reco2file_and_channel")
        if needs_times(options)
        else ("text|words.ctm", "reco2file_and_channel")
    )


def _nap_labels(options: settings.Nap) -> tuple[str, ...]:
    return _BACKGROUND + (f"side2{options.channel_label}",) * bool(options.alpha or options.channel_means)


_ALL = [
    Stage(
        "make-protocol",
        "Make folds, models and trials, or take DATA/protocol; write the splits.",
        settings.Protocol,
        ("data",),
        "protocol",
        "protocol.make_protocol",
        lambda _: ("utt2spk", "spk2gender", "side2*", "protocol/*", "reco2file_and_channel", "NOTE"),
    ),
    _front_end(
        "extract-mfcc",
        "Mel cepstra with deltas, speech detection and normalisation.",
        settings.Mfcc,
        "data",
        "features",
        "cepstra.extract",
        _audio,
    ),
    _front_end(
        "extract-lpcc",
        "Linear-prediction cepstra, otherwise as extract-mfcc.",
        settings.Lpcc,
        "data",
        "features",
        "cepstra.extract",
        _audio,
    ),
    _front_end(
        "expand-glds",
        "Each side's mean monomials, for the GLDS kernel.",
        settings.Glds,
        "features",
        "vectors",
        "expansions.expand_glds",
        _features,
    ),
    _fitted(
        "train-gmm",
        "A diagonal Gaussian mixture of the background's speech.",
        settings.GmmTraining,
        "features",
        "gmm",
        "mixtures.train_background",
        _BACKGROUND,
    ),
    _front_end(
        "expand-gmm",
        "Each side's MAP-adapted supervector.",
        settings.Supervector,
        "gmm features",
        "vectors",
        "expansions.expand_gmm",
        _features,
    ),
    _fitted(
        "train-channels",
        "A mixture for each channel label of the background.",
        settings.GmmTraining,
        "features",
        "channels",
        "mixtures.train_channels",
        ("background", "side2channel"),
    ),
    _front_end(
        "label-channels",
        "Each side's likeliest channel, as a side2channel table.",
        settings.NoOptions,
        "channels features",
        "labels",
        "mixtures.label_channels",
        _features,
    ),
    Stage(
        "train-phones",
        "A phone recogniser, from transcripts or phone labels.",
        settings.PhoneTraining,
        ("data",),
        "phones",
        "recognisers.train_phones",
        lambda o: (*AUDIO, "utt2spk", "spk2gender", o.labels or "text"),
    ),
    _fitted(
        "train-units",
        "A recogniser of phone-like units, learnt without transcripts.",
        settings.UnitTraining,
        "features",
        "phones",
        "recognisers.train_units",
        _BACKGROUND,
    ),
    Stage(
        "phone-decode",
        "Phones as CTM, from features or a data directory's audio.",
        settings.PhoneDecoding,
        ("phones", "features"),
        "tokens",
        "decoding.phone_decode",
        lambda o: AUDIO + _features(o) + ("utt2spk", "spk2gender") * o.gender_dependent,
        sharing=Sharing(),
        optional={"genders": "A data directory with spk2gender, where FEATURES is not one."},
    ),
    Stage(
        "clean-phones",
        "The 2004 paper's clean-up of raw phone sequences.",
        settings.PhoneCleaning,
        ("features", "tokens"),
        "tokens",
        "terms.clean_phones",
        _audio,
        sharing=_BY_TOKEN_PARTS,
    ),
    _front_end(
        "word-decode",
        "Words with times, from a Hugging Face speech recogniser.",
        settings.WordDecoding,
        "data",
        "tokens",
        "decoding.word_decode",
        _audio,
    ),
    Stage(
        "read-tokens",
        "Take words or phones from CTM, TextGrid or HTK files.",
        settings.TokenImport,
        ("data",),
        "tokens",
        "terms.read_tokens",
        lambda o: (o.source, "reco2file_and_channel"),
        sharing=_BY_TOKEN_PARTS,
    ),
    Stage(
        "count-ngrams",
        "Count each side's n-grams and timing patterns.",
        settings.Counting,
        ("tokens",),
        "vectors",
        "terms.count_ngrams",
        _words,
        sharing=_BY_TOKEN_PARTS,
    ),
    Stage(
        "read-vectors",
        "Take another tool's vectors: ark, scp, npz, or DATA/embeddings.scp.",
        settings.NoOptions,
        ("data",),
        "vectors",
        "expansions.read_vectors",
        lambda _: ("embeddings.scp|embeddings.npz",),
    ),
    Stage(
        "weight",
        "Weight terms, or scale monomials, by the background.",
        settings.Weighting,
        ("split", "vectors"),
        "vectors",
        "transforms.weight",
        lambda _: _BACKGROUND,
    ),
    Stage(
        "train-nap",
        "Fit a nuisance attribute projection, and project the vectors.",
        settings.Nap,
        ("split", "vectors"),
        "vectors",
        "transforms.train_nap",
        _nap_labels,
        optional={"labels": "Channel labels, as from label-channels, for sides that have none."},
    ),
    Stage(
        "trim-nap",
        "Lower a projection's corank without solving again.",
        settings.NapTrimming,
        ("vectors",),
        "vectors",
        "transforms.trim_nap",
    ),
    Stage(
        "apply-transform",
        "Take new vectors through the weights and projection of others.",
        settings.NoOptions,
        ("transform", "vectors"),
        "vectors",
        "transforms.apply_transform",
    ),
    _trainer("train-svm", "An SVM for each model, against the background.", settings.Svm),
    _trainer("train-llr", "The n-gram likelihood-ratio baseline for each model.", settings.Llr),
    _trainer("train-mean", "Each model's mean vector, for cosine scoring.", settings.Mean),
    Stage(
        "score",
        "Score a split's trials.",
        settings.Scoring,
        ("split", "models", "vectors"),
        "scores",
        "models.score",
        lambda _: ("trials", "under-test"),
        sharing=Sharing(4, None),
        changed_in=_COUNTS_SIDES,
    ),
    Stage(
        "pool-scores",
        "Put several splits' scores in one file.",
        settings.NoOptions,
        ("scores",),
        "scores",
        "fusion.pool_scores",
        many=True,
        changed_in=_COUNTS_SIDES,
    ),
    Stage(
        "fuse",
        "Combine score files: by weights, or to calibrated likelihood ratios.",
        settings.Fusion,
        ("scores",),
        "scores",
        "fusion.fuse",
        lambda _: ("trials", "enroll", "spk2fold", "side2spk"),
        many=True,
        sharing=Sharing(),
        optional={
            "protocol": "Calibrate each fold on this protocol's other folds.",
            "fusion": "Calibrate as train-fusion learnt.",
        },
        changed_in=_COUNTS_SIDES,
    ),
    Stage(
        "train-fusion",
        "Learn a calibrated fusion, for use on new trials.",
        settings.Fusion,
        ("trials", "scores"),
        "fusion",
        "fusion.train_fusion",
        many=True,
        changed_in=_COUNTS_SIDES,
    ),
    Stage(
        "report",
        "Evaluate score files: results.json and a self-contained page.",
        settings.Evaluation,
        ("protocol", "scores"),
        "report",
        "report.report",
        lambda _: ("trials", "enroll", "side2*", "record.json"),
        many=True,
        optional={"manifest": "Each system's stages, as the recipe writes them in plan/methods.json."},
    ),
]
STAGES = {stage.name: stage for stage in _ALL}
