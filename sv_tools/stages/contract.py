"""What a stage is: a dataclass whose fields are its options, with a batch run and a one-side form."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sv_tools import options
from sv_tools.formats import store
from sv_tools.options import option

if TYPE_CHECKING:
    from sv_tools.arrays import Arrays
    from sv_tools.stages.common.sample import OneSide
    from sv_tools.stages.step import Step

type Chain = list[dict[str, Any]]
AUDIO_FILES = ("wav.scp", "reco2file_and_channel")
FEATURE_FILES = ("feats.scp", "vad.scp")


@dataclass(frozen=True)
class CorpusSize:
    """What the planner knows of an experiment before it has run."""

    sides: int
    models: int  # in one split
    trials: int
    transcript_bytes: int

    @property
    def back_end_gigabytes(self) -> float:
        """The vectors, with the copies that weighting makes, and two Gram matrices."""
        vectors = max(64_000 * self.sides, 8 * self.transcript_bytes)
        return 1 + (3.5 * vectors + 8 * min(self.sides, 16_000) ** 2) / 1e9


@dataclass
class Output:
    arrays: Arrays = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)  # files of a folder output, by name
    text: str = ""  # the content of a file output
    details: dict[str, Any] = field(default_factory=dict)  # for the record
    fitted_on: Collection[str] = ()
    chain: Chain | None = None  # by default, that of the stage's last input


@dataclass(frozen=True)
class Shard:
    """A finished shard. Its files lie in `folder`, and are named NAME.NUMBER.SUFFIX."""

    folder: Path
    number: int
    arrays: Arrays


@dataclass(frozen=True)
class Sharded:
    """Work on independent items, such as recordings, that jobs may divide and a later run may take up."""

    # A hash of all that decides an item's result, apart from `method`. A shard is used again when all its
    # items are still wanted.
    items: Sequence[int]
    method: object
    compute: Callable[[Sequence[int], Path, int], Arrays]  # (places in `items`, folder, shard number)
    merge: Callable[[Sequence[Shard]], Output]
    items_a_shard: int | None = None  # by default, from 4 to 64
    kept: bool = False  # whether the output holds the shards' files
    prepare: Callable[[], object] = lambda: None  # makes what all shards share, if any is to be computed


@dataclass(frozen=True)
class Run:
    """What a stage is given."""

    step: Step
    folder: Path  # becomes the output
    scratch: Path
    jobs: int = 1  # that share the work

    def __getitem__(self, role: str) -> Path:
        return self.step.inputs[role]

    @cached_property
    def records(self) -> dict[str, store.Record]:
        found = {role: store.find_record(path) for role, path in self.step.inputs.items()}
        return {role: record for role, record in found.items() if record is not None}

    def chain_of(self, role: str) -> Chain:
        return self.records[role].chain if role in self.records else []

    def extended(self, role: str, **link: Any) -> Chain:
        """An input's chain, followed by this stage with what decides its result."""
        return [*self.chain_of(role), {"stage": self.step.stage.name, **link}]


@dataclass(frozen=True)
class Stage:
    """A subclass's docstring is its command's help."""

    name: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]]  # roles, in command-line order; the last is what the stage acts on
    makes: ClassVar[str]
    optional_inputs: ClassVar[Mapping[str, str]] = {}  # further roles, given as --ROLE, with their help
    takes_many: ClassVar[bool] = False  # the last input may be given several times
    in_streams: ClassVar[bool] = True  # a system file may name it
    threaded: ClassVar[bool] = False  # a job's threads compute its shards about as fast as more jobs would
    # The release and stored format that last changed its results. Outputs from before that are stale.
    changed_in: ClassVar[tuple[str, int]] = ("0.1.0", 1)
    effort: ClassVar[float] = 0.3  # roughly, in milliseconds a side; the planner balances jobs by it

    @property
    def output_kind(self) -> str:
        return self.makes

    @property
    def makes_file(self) -> bool:
        return self.output_kind in ("scores", "labels")

    def files_read(self) -> tuple[str, ...]:
        """The files that matter in a split or data directory, so that other changes there redo nothing."""
        return ()

    def content(self) -> dict[str, Any]:
        """The options, with files standing for their content."""
        paths = {name: value for name, value in vars(self).items() if isinstance(value, Path)}
        return options.as_json(self) | {name: store.remembered_hash(path) for name, path in paths.items()}

    def takes(self, role: str) -> bool:
        """Whether a stream gives it an optional input."""
        return role in self.optional_inputs

    def deployable(self) -> Stage:
        """The stage as it must be validated for casework, where a side comes without labels."""
        return self

    def most_jobs(self, size: CorpusSize) -> int:
        """How many jobs can share its work. With more than one, `run` returns `Sharded`."""
        return 1

    def gigabytes(self, size: CorpusSize) -> float:
        return 2

    def run(self, run: Run) -> Output | Sharded:
        raise NotImplementedError

    def one_side(self, side: OneSide) -> Any:
        """What the batch run would give for one new side; None for a stage that only fits."""
        return None


class SideStage(Stage):
    """A stage that works on each side by itself."""

    def most_jobs(self, size: CorpusSize) -> int:
        return size.sides // 4


class BackEndStage(Stage):
    """A stage that holds all the vectors."""

    def gigabytes(self, size: CorpusSize) -> float:
        return size.back_end_gigabytes


class TrialsStage(Stage):
    """A stage that holds score files."""

    in_streams = False
    takes_many = True

    def gigabytes(self, size: CorpusSize) -> float:
        return 2.5 + 500 * size.trials / 1e9


@dataclass(frozen=True)
class AudioInput:
    channel: str | None = option(None, "The channel (A, B, 1, 2...) to take from files that have several.")
