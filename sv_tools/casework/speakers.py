"""A known speaker: what the systems and the checks keep of their recordings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sv_tools.arrays import Arrays
from sv_tools.casework.conditions import Placement
from sv_tools.casework.exhibits import Exhibit
from sv_tools.evaluation.copies import Sketches
from sv_tools.formats import store


@dataclass(frozen=True)
class Speaker:
    name: str
    models: dict[tuple[int, int], Arrays]  # by the numbers of the system and of its stream
    unused: dict[str, str]  # the systems without a model, each with the reason
    leave_out: list[str]  # this person's ids in the population
    placements: Sequence[Placement]  # one a session
    files: list[str]  # the names of the recordings that were sketched
    digests: list[list[int]]  # for each of them
    sketches: Sketches
    exhibits: Sequence[Exhibit]  # none for speakers of formats 1 and 2
    command: str  # that enrols them

    @classmethod
    def from_stored(cls, record: store.Record, arrays: Arrays) -> Speaker:
        models: dict[tuple[int, int], Arrays] = defaultdict(dict)
        placed: dict[int, dict[str, Arrays]] = defaultdict(lambda: defaultdict(dict))
        sketches = {}
        for key, values in arrays.items():
            match key.split("_"):
                case ["sketch", *name]:
                    sketches["_".join(name)] = values
                case ["session", number, check, *name]:
                    placed[int(number)][check]["_".join(name)] = values
                case [system, stream, name]:
                    models[int(system), int(stream)][name] = values
        sessions, recordings = record.details.get("sessions", []), record.details["recordings"]
        return cls(
            name=record.details["name"],
            models=dict(models),
            unused=record.details["unused"],
            leave_out=record.details["leave_out"],
            placements=[Placement(**session, placed=dict(placed[at])) for at, session in enumerate(sessions)],
            files=[recording["name"] for recording in recordings],
            digests=[recording["digests"] for recording in recordings],
            sketches=Sketches(sketches),
            exhibits=[Exhibit(**exhibit) for exhibit in record.details.get("exhibits", [])],
            command=record.details.get("command", ""),
        )

    def arrays(self) -> Arrays:
        arrays = {f"sketch_{name}": values for name, values in self.sketches.arrays.items()}
        for (system, stream), model in self.models.items():
            arrays |= {f"{system}_{stream}_{name}": values for name, values in model.items()}
        for number, placement in enumerate(self.placements):
            for check, placed in placement.placed.items():
                arrays |= {f"session_{number}_{check}_{name}": values for name, values in placed.items()}
        return arrays

    def record(self, system: store.Record) -> store.Record:
        details = {
            "name": self.name,
            "recordings": [
                {"name": name, "digests": digests}
                for name, digests in zip(self.files, self.digests, strict=True)
            ],
            "sessions": [
                {"name": placement.name, "condition": placement.condition} for placement in self.placements
            ],
            "leave_out": self.leave_out,
            "unused": self.unused,
            "exhibits": [asdict(exhibit) for exhibit in self.exhibits],
            "command": self.command,
        }
        inputs = {"system": {"path": "..", "fingerprint": system.fingerprint}}
        return store.Record(
            kind="speaker",
            stage="enroll",
            settings={},
            fingerprint=store.fingerprint([details, inputs]),
            inputs=inputs,
            fitted_on=[],  # the system's record has them
            chain=[],
            details=details,
        )
