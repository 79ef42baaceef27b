"""Running one step: what a stage is given, what it returns, and how that is stored with its record."""

import importlib
import logging
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sv_tools import options
from sv_tools.arrays import Array, Arrays, Mapper, T, blocks
from sv_tools.errors import InputError, some
from sv_tools.formats import store
from sv_tools.stages.step import Step

if TYPE_CHECKING:
    from sv_tools.formats.vectors import Reader

log = logging.getLogger(__name__)

Chain = list[dict[str, Any]]


@dataclass
class Product:
    arrays: Arrays = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)  # files of a folder output, by name
    text: str = ""  # the content of a file output
    details: dict[str, Any] = field(default_factory=dict)
    fitted_on: Collection[str] = ()
    chain: Chain | None = None  # by default, that of the stage's last input


class Memory:
    """What a process keeps from one step to the next."""

    @cached_property
    def reader(self) -> "Reader":
        from sv_tools.formats.vectors import Reader

        return Reader()


@dataclass(frozen=True)
class Work:
    step: Step
    folder: Path  # becomes the output; shards may write files here
    map: Mapper
    memory: Memory

    def __getitem__(self, role: str) -> Path:
        return self.step.inputs[role]

    @property
    def scratch(self) -> Path:
        """For files that the step's jobs pass to one another. A piece may be redone, so it must overwrite."""
        return self.folder.parent

    @cached_property
    def records(self) -> dict[str, store.Record]:
        found = {role: store.find_record(path) for role, path in self.step.inputs.items()}
        return {role: record for role, record in found.items() if record is not None}

    def chain_of(self, role: str) -> Chain:
        return self.records[role].chain if role in self.records else []

    def extended(self, role: str, **link: Any) -> Chain:
        """An input's chain, followed by this stage with what decides its result."""
        return [*self.chain_of(role), {"stage": self.step.name, **link}]


def require_same_chain(expected: Chain, found: Chain, fitted: Path, given: Path) -> None:
    """Refuse input that did not come the same way as what something was fitted on."""
    if expected == found:
        return
    wanted, got = ([link["stage"] for link in chain] for chain in (expected, found))
    differences = [f"it went through [{', '.join(got)}], not [{', '.join(wanted)}]"]
    if wanted == got:
        differences = [
            f"{a['stage']} has {name.replace('_', '-')}={b.get(name)}, not {a.get(name)}"
            for a, b in zip(expected, found, strict=True)
            for name in a | b
            if a.get(name) != b.get(name)
        ]
    count = f"{len(differences)} difference{'s' * (len(differences) > 1)}"
    raise InputError(
        f"{given} does not match {fitted} ({count}): {'; '.join(differences)}. "
        "Make it with the same settings and transforms."
    )


def warn_empty(sides: Sequence[str], amounts: Any, what: str) -> dict[str, list[str]]:
    """Name the sides that have nothing in them. Returns their entry for the record."""
    empty = [side for side, amount in zip(sides, amounts, strict=True) if not amount]
    if empty:
        log.warning(
            "%d of %d sides have no %s, and will get neutral scores: %s",
            len(empty),
            len(sides),
            what,
            some(empty, 20),
        )
    return {"empty_sides": empty}


def content_order(sides: Arrays) -> Array:
    """The order in which vectors are stored. It ignores their names, so those cannot change even the
    rounding."""
    return sides["digests"].argsort(kind="stable")


def shards_of(count: int) -> list[tuple[int, slice]]:
    """Numbered runs of recordings or sides. They do not depend on the number of jobs, so neither do
    results."""
    return list(enumerate(blocks(count, min(max(count // 64, 4), 64))))


def with_progress(function: Callable[[T], Arrays], pieces: Sequence[T]) -> list[Arrays]:
    if len(pieces) < 2 or not os.isatty(2):
        return [function(piece) for piece in pieces]
    from tqdm import tqdm

    return [function(piece) for piece in tqdm(pieces, leave=False, delay=0.3, unit="shard")]


def produce(work: Work) -> Product:
    module, _, name = work.step.stage.function.partition(".")
    product: Product = getattr(importlib.import_module(f"sv_tools.stages.{module}"), name)(
        work.step.options, work
    )
    return product


def run_step(step: Step, scratch: Path, memory: Memory, mapper: Mapper = with_progress) -> None:
    """Run a step in an empty scratch folder on its output's file system."""
    files = [value for value in vars(step.options).values() if isinstance(value, Path)]
    store.check_writable(step.output, [*step.inputs.values(), *files], folder=not step.stage.makes_file)
    work = Work(step, scratch / "output", mapper, memory)
    if not step.stage.makes_file:
        work.folder.mkdir(exist_ok=True)
    product = produce(work)
    store.save_arrays(work.folder, product.arrays)
    texts = (
        {work.folder: product.text}
        if step.stage.makes_file
        else {work.folder / n: t for n, t in product.texts.items()}
    )
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    parent = step.output.resolve().parent
    inputs = {
        role: {"path": os.path.relpath(path.resolve(), parent), "fingerprint": step.input_prints[role]}
        for role, path in step.inputs.items()
    }
    fitted_on = set(product.fitted_on).union(*(record.fitted_on for record in work.records.values()))
    chain = work.chain_of(step.stage.inputs[-1]) if product.chain is None else product.chain
    settings = options.as_json(step.options) | {
        name: path.name for name, path in vars(step.options).items() if isinstance(path, Path)
    }
    record = store.Record(
        step.stage.makes,
        step.name,
        settings,
        step.fingerprint,
        inputs,
        sorted(fitted_on),
        chain,
        product.details,
    )
    store.commit(work.folder, step.output, record)


def run_alone(step: Step) -> None:
    with store.scratch_beside(step.output) as scratch:
        run_step(step, scratch, Memory())
