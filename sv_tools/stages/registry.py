"""Every stage, in the order in which help lists them."""

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from sv_tools import options

if TYPE_CHECKING:
    from sv_tools.formats.store import Record
    from sv_tools.stages.contract import Stage

_CLASSES = {
    "make-protocol": "make_protocol.MakeProtocol",
    "extract-mfcc": "extract_cepstra.ExtractMfcc",
    "extract-lpcc": "extract_cepstra.ExtractLpcc",
    "expand-glds": "expand_glds.ExpandGlds",
    "train-gmm": "train_gmm.TrainGmm",
    "expand-gmm": "expand_gmm.ExpandGmm",
    "extract-embeddings": "extract_embeddings.ExtractEmbeddings",
    "train-channels": "train_channels.TrainChannels",
    "label-channels": "label_channels.LabelChannels",
    "train-phones": "train_phones.TrainPhones",
    "train-units": "train_units.TrainUnits",
    "phone-decode": "phone_decode.PhoneDecode",
    "clean-phones": "clean_phones.CleanPhones",
    "word-decode": "word_decode.WordDecode",
    "read-tokens": "read_tokens.ReadTokens",
    "count-ngrams": "count_ngrams.CountNgrams",
    "read-vectors": "read_vectors.ReadVectors",
    "run-front-end": "run_front_end.RunFrontEnd",
    "weight": "weight.Weight",
    "train-nap": "train_nap.TrainNap",
    "trim-nap": "trim_nap.TrimNap",
    "train-subspace": "train_subspace.TrainSubspace",
    "apply-transform": "apply_transform.ApplyTransform",
    "train-svm": "train_svm.TrainSvm",
    "train-llr": "train_llr.TrainLlr",
    "train-mean": "train_mean.TrainMean",
    "score": "score.Score",
    "pool-scores": "pool_scores.PoolScores",
    "fuse": "fuse.Fuse",
    "train-fusion": "train_fusion.TrainFusion",
    "report": "report.Report",
}


class _Stages(Mapping[str, type["Stage"]]):
    """A stage is imported when it is asked for. Importing all would double a small command's start-up."""

    def __getitem__(self, name: str) -> type[Stage]:
        module, class_name = _CLASSES[name].split(".")
        stage: type[Stage] = getattr(importlib.import_module(f"sv_tools.stages.{module}"), class_name)
        return stage

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASSES)

    def __len__(self) -> int:
        return len(_CLASSES)


STAGES = _Stages()


def stage_of(record: Record) -> Any:
    """The stage that made a record, with the options that it had."""
    return options.from_json(STAGES[record.stage], record.settings)
