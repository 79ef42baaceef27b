"""make-protocol."""

from dataclasses import dataclass

from sv_tools.options import option
from sv_tools.stages.contract import Output, Run, Sharded, SideStage

DEPLOYED = "all"  # the split whose background is every speaker
DEVELOPMENT = "dev"  # begins the names of the splits that a fixed evaluation calibrates on


@dataclass(frozen=True)
class MakeProtocol(SideStage):
    """Make folds, models and trials, or take DATA/protocol; write the splits."""

    name = "make-protocol"
    inputs = ("data",)
    makes = "protocol"
    in_streams = False
    threaded = True
    changed_in = ("0.3.0", 3)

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
    file_sessions: bool = option(
        False, "State that each file is a session of its own, where there is no side2session."
    )
    find_copies: bool = option(True, "Read the speech, to find recordings that are there twice.")

    def files_read(self) -> tuple[str, ...]:
        lists = (
            "utt2spk",
            "spk2gender",
            "spk2gender.partial",
            "side2*",
            "protocol/*",
            "trials",
            "enroll*",
            "spk2fold",
            "sessions-unknown",
            "NOTE",
        )
        return (*lists, "reco2file_and_channel", "wav.scp|text|words.ctm|embeddings.scp|embeddings.npz")

    def run(self, run: Run) -> Output | Sharded:
        from sv_tools.formats.datadir import read_data_dir
        from sv_tools.stages.common.corpus_copies import by_sketches
        from sv_tools.stages.common.protocols import check_request, protocol_output

        data = read_data_dir(run["data"])
        check_request(self, data)
        if not self.find_copies:
            return protocol_output(self, data, {})
        return by_sketches(run, data, lambda sketches: protocol_output(self, data, sketches))
