"""extract-mfcc and extract-lpcc."""

import logging
from collections import defaultdict

import numpy as np

from sv_tools.arrays import Arrays, joined
from sv_tools.errors import some
from sv_tools.formats import features
from sv_tools.formats.datadir import read_data_dir
from sv_tools.settings import FrontEnd
from sv_tools.stages.recordings import front_end_link, recordings_of, resolve_rate, sides_of
from sv_tools.stages.work import Product, Work, shards_of, warn_empty

log = logging.getLogger(__name__)


def extract(settings: FrontEnd, work: Work) -> Product:
    recordings = recordings_of(read_data_dir(work["data"]), settings.channel)
    rate = resolve_rate(settings, recordings)

    def extract_shard(shard: tuple[int, slice]) -> Arrays:
        sides = (
            side for recording in recordings[shard[1]] for side in sides_of(settings, rate, recording).items()
        )
        return features.write_shard(work.folder, shard[0], sides)

    index = joined(work.map(extract_shard, shards_of(len(recordings))))
    alike = defaultdict(list)
    for row in np.flatnonzero(index["amounts"]):
        alike[index["digests"][row]].append(index["sides"][row])
    if copies := [" = ".join(sides) for sides in alike.values() if len(sides) > 1]:
        log.warning("Some sides hold the same audio, which flatters results: %s", some(copies))
    log.info(
        "%d sides at %d Hz, with %.1f hours of speech",
        len(index["sides"]),
        rate,
        index["amounts"].sum() / 3600,
    )
    details = warn_empty(index["sides"].tolist(), index["amounts"], "speech")
    scripts = features.script_files(work.step.output.resolve(), index)
    return Product(index, scripts, details=details, chain=[front_end_link(settings, rate)])
