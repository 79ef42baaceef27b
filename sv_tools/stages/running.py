"""Running one step, and storing its output with a record of what it read."""

import os
import shutil
import sys
from pathlib import Path

from sv_tools import options
from sv_tools.formats import store
from sv_tools.stages.contract import Output, Run, Sharded
from sv_tools.stages.shards import Shards, Share, waiting_folder
from sv_tools.stages.step import Step


def _option_files(step: Step) -> dict[str, Path]:
    return {name: value for name, value in vars(step.stage).items() if isinstance(value, Path)}


def _record(run: Run, output: Output) -> store.Record:
    step, parent = run.step, run.step.output.resolve().parent
    return store.Record(
        kind=step.stage.output_kind,
        stage=step.stage.name,
        settings=options.as_json(step.stage)
        | {name: path.name for name, path in _option_files(step).items()},
        fingerprint=step.fingerprint,
        inputs={
            role: {"path": os.path.relpath(path.resolve(), parent), "fingerprint": step.input_prints[role]}
            for role, path in step.inputs.items()
        },
        fitted_on=sorted(set(output.fitted_on).union(*(record.fitted_on for record in run.records.values()))),
        chain=run.chain_of(step.stage.inputs[-1]) if output.chain is None else output.chain,
        details=output.details,
    )


def _store(run: Run, output: Output) -> None:
    store.save_arrays(run.folder, output.arrays)
    if run.step.stage.makes_file:
        run.folder.write_text(output.text, encoding="utf-8")
    for name, text in output.texts.items():
        (run.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (run.folder / name).write_text(text, encoding="utf-8")
    store.commit(run.folder, run.step.output, _record(run, output))


def run_step(step: Step, share: Share | None = None) -> None:
    """Make the step's output or, with a `share`, only that job's shards of it."""
    stage = step.stage
    sources = [*step.inputs.values(), *_option_files(step).values()]
    store.check_writable(step.output, sources, folder=not stage.makes_file)
    store.check_replaceable(step.output, stage.output_kind, stage.name)
    if "vectors" not in stage.inputs and "sv_tools.stages.common.lineage" in sys.modules:
        from sv_tools.stages.common.lineage import READER

        READER.forget()  # an earlier step's vectors would take this one's memory
    with store.scratch_beside(step.output) as scratch:
        run = Run(step, scratch / "output", scratch, share.jobs if share else 1)
        if not stage.makes_file:
            run.folder.mkdir()
        result = stage.run(run)
        if isinstance(result, Sharded):
            shards = Shards(step, result, scratch)
            finished = shards.complete(share)
            if result.kept and not share:
                shards.link_into(run.folder)
            if not share:
                _store(run, result.merge(finished))
        elif not share:
            _store(run, result)
    if not share:
        shutil.rmtree(waiting_folder(step.output), ignore_errors=True)
