"""Every stage, in the order in which help lists them."""

from typing import Any

from sv_tools import options
from sv_tools.formats.store import Record
from sv_tools.stages.apply_transform import ApplyTransform
from sv_tools.stages.clean_phones import CleanPhones
from sv_tools.stages.contract import Stage
from sv_tools.stages.count_ngrams import CountNgrams
from sv_tools.stages.expand_glds import ExpandGlds
from sv_tools.stages.expand_gmm import ExpandGmm
from sv_tools.stages.extract_cepstra import ExtractLpcc, ExtractMfcc
from sv_tools.stages.extract_embeddings import ExtractEmbeddings
from sv_tools.stages.fuse import Fuse
from sv_tools.stages.label_channels import LabelChannels
from sv_tools.stages.make_protocol import MakeProtocol
from sv_tools.stages.phone_decode import PhoneDecode
from sv_tools.stages.pool_scores import PoolScores
from sv_tools.stages.read_tokens import ReadTokens
from sv_tools.stages.read_vectors import ReadVectors
from sv_tools.stages.report import Report
from sv_tools.stages.run_front_end import RunFrontEnd
from sv_tools.stages.score import Score
from sv_tools.stages.train_channels import TrainChannels
from sv_tools.stages.train_fusion import TrainFusion
from sv_tools.stages.train_gmm import TrainGmm
from sv_tools.stages.train_llr import TrainLlr
from sv_tools.stages.train_mean import TrainMean
from sv_tools.stages.train_nap import TrainNap
from sv_tools.stages.train_phones import TrainPhones
from sv_tools.stages.train_subspace import TrainSubspace
from sv_tools.stages.train_svm import TrainSvm
from sv_tools.stages.train_units import TrainUnits
from sv_tools.stages.trim_nap import TrimNap
from sv_tools.stages.weight import Weight
from sv_tools.stages.word_decode import WordDecode

_REGISTERED: list[type[Stage]] = [
    MakeProtocol,
    ExtractMfcc,
    ExtractLpcc,
    ExpandGlds,
    TrainGmm,
    ExpandGmm,
    ExtractEmbeddings,
    TrainChannels,
    LabelChannels,
    TrainPhones,
    TrainUnits,
    PhoneDecode,
    CleanPhones,
    WordDecode,
    ReadTokens,
    CountNgrams,
    ReadVectors,
    RunFrontEnd,
    Weight,
    TrainNap,
    TrimNap,
    TrainSubspace,
    ApplyTransform,
    TrainSvm,
    TrainLlr,
    TrainMean,
    Score,
    PoolScores,
    Fuse,
    TrainFusion,
    Report,
]
STAGES = {stage.name: stage for stage in _REGISTERED}


def stage_of(record: Record) -> Any:
    """The stage that made a record, with the options that it had."""
    return options.from_json(STAGES[record.stage], record.settings)
