import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from helpers import shell, text_corpus
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """A small corpus of synthetic speech, with transcripts and word times."""
    data = tmp_path_factory.mktemp("speech") / "data"
    # In a process of its own, since eSpeak NG carries state from one utterance to the next.
    shell("sv-tools", "make-demo-data", "--speakers=16", "--sessions=4", data)
    return data


@pytest.fixture
def texts(tmp_path):
    return text_corpus(tmp_path / "data")
