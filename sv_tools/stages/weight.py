"""weight."""

import logging
from dataclasses import dataclass, replace

from sv_tools.errors import InputError
from sv_tools.options import option
from sv_tools.stages.contract import (
    BackEndStage,
    Output,
    Run,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Weight(BackEndStage):
    """Weight terms, or scale monomials, by the background."""

    name = "weight"
    inputs = ("split", "vectors")
    makes = "vectors"
    changed_in = ("0.3.0", 3)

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

    def files_read(self) -> tuple[str, ...]:
        return ("background",)

    def run(self, run: Run) -> Output:
        from sv_tools.backend.weighting import fit_rms_weights, fit_term_weights
        from sv_tools.formats.splits import Split
        from sv_tools.formats.vectors import read_dense, weights_arrays
        from sv_tools.stages.common.checks import warn_empty
        from sv_tools.stages.common.lineage import READER, background_rows, read_lineage

        split, lineage = Split(run["split"]), read_lineage(run["vectors"])
        source, origin = lineage.source, run.records["vectors"].stage
        if lineage.weights or lineage.projection:
            raise InputError(
                f"{run['vectors']} is already weighted or projected. Weight once, before train-nap."
            )
        suited = {"expand-glds": self.scheme in (None, "rms"), "count-ngrams": self.scheme != "rms"}
        if not suited.get(origin):
            raise InputError(
                f"--scheme={self.scheme or 'auto'} does not suit vectors from {origin}: "
                "rms is for expand-glds, the others for count-ngrams."
            )
        background, speakers = background_rows(split.background, source, split.path)
        if source.terms is None:
            weights = fit_rms_weights(read_dense(run["vectors"], "squares"), background)
            vectors = weights.apply(source)
        else:
            weights, vectors = fit_term_weights(
                source, background, speakers, self.scheme or "learnt", self.discount, self.floor
            )
            log.info("%d of %d terms kept", len(weights.weights), source.matrix.shape[1])
        empty = warn_empty(
            source.ids, (vectors.amounts > 0) | (source.amounts == 0), "term that the background knows"
        )
        READER.hold(run.step.fingerprint, replace(lineage, vectors=vectors, weights=weights))
        return Output(
            weights_arrays(weights),
            details={"scheme": weights.scheme, **empty},
            fitted_on=set(split.background.values()),
            chain=run.extended("vectors", fitted=run.step.fingerprint),
        )
