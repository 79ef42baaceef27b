"""An audit's attackers, by the speech that each one has. Nothing heavy is imported here."""

from typing import NamedTuple

ORIGINAL, ANONYMISED = "original", "anonymised"
HALF, BOTH = "half anonymised", "original and anonymised"  # every other side; every side twice
BASELINE = "unprotected"


def versions_in(speech: str) -> list[str]:
    return [ORIGINAL, ANONYMISED] if speech == BOTH else [speech]


class Attacker(NamedTuple):
    name: str
    background: str
    enrolment: str
    test: str = ANONYMISED

    @property
    def copies(self) -> int:
        """How many times a model holds each of its sides."""
        return len(versions_in(self.enrolment))

    @property
    def title(self) -> str:
        return f"{self.name} {'baseline' if self.name == BASELINE else 'attacker'}"

    @property
    def description(self) -> str:
        return (
            f"The {self.title} trains on {self.background} speech, enrols on {self.enrolment} speech and is "
            f"tested on {self.test} speech."
        )


# The first four are VoicePrivacy's. The others hear a speaker in both versions, so that their weights and NAP
# learn what the anonymiser changes.
ATTACKERS = {
    attacker.name: attacker
    for attacker in [
        Attacker(BASELINE, background=ORIGINAL, enrolment=ORIGINAL, test=ORIGINAL),
        Attacker("ignorant", background=ORIGINAL, enrolment=ORIGINAL),
        Attacker("lazy-informed", background=ORIGINAL, enrolment=ANONYMISED),
        Attacker("semi-informed", background=ANONYMISED, enrolment=ANONYMISED),
        Attacker("informed", background=HALF, enrolment=ORIGINAL),
        Attacker("augmented", background=BOTH, enrolment=BOTH),
    ]
}
