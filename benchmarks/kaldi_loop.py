"""One of our recognisers as a Kaldi model and phone-loop graph, so that both decoders do the same work."""

from pathlib import Path

import numpy as np

from benchmarks.generate import write
from benchmarks.timing import run
from sv_tools.arrays import Array
from sv_tools.tokens.hmm import Hmm


def _listed(values: Array) -> str:
    return "[ " + "\n".join(" ".join(map(str, line)) for line in np.atleast_2d(values)) + " ]"


def export(hmm: Hmm, penalty: float, programs: Path, folder: Path) -> None:
    """Write `final.mdl` and `loop.fst`."""
    count, width = len(hmm.phones), hmm.gmm.means.shape[-1]
    states = [
        f"<State> {s} <PdfClass> {s} <Transition> {s} 0.5 <Transition> {s + 1} 0.5 </State>" for s in range(3)
    ]
    phones = " ".join(str(phone + 1) for phone in range(count))
    write(
        folder / "topo",
        [
            "<Topology> <TopologyEntry>",
            f"<ForPhones> {phones} </ForPhones>",
            *states,
            "<State> 3 </State> </TopologyEntry> </Topology>",
        ],
    )
    run(
        programs / "gmm-init-mono",
        "--binary=false",
        folder / "topo",
        width,
        folder / "flat.mdl",
        folder / "tree",
    )
    model = [
        (folder / "flat.mdl").read_text().partition("<DIMENSION>")[0],
        f"<DIMENSION> {width} <NUMPDFS> {3 * count}",
    ]
    arcs = []
    for pdf in range(3 * count):
        phone, place = divmod(pdf, 3)
        gmm = hmm.gmm[place * count + phone]
        (stay, leave) = (-own[place * count + phone] for own in hmm.transitions)
        model.append(
            f"<DiagGMM> <WEIGHTS> {_listed(gmm.weights)} <MEANS_INVVARS> "
            f"{_listed(gmm.means / gmm.variances)} <INV_VARS> {_listed(1 / gmm.variances)} </DiagGMM>"
        )
        arcs += [f"0 {pdf + 1} 0 {phone + 1} {penalty}"] * (place == 0)
        arcs += [
            f"{pdf + 1} {pdf + 1} {2 * pdf + 1} 0 {stay}",
            f"{pdf + 1} {0 if place == 2 else pdf + 2} {2 * pdf + 2} 0 {leave}",
        ]
    write(folder / "final.txt", model)
    write(folder / "loop.txt", [*arcs, "0"])
    run(programs / "gmm-copy", folder / "final.txt", folder / "final.mdl")
    run(programs / "fstcompile", folder / "loop.txt", folder / "loop.fst")
