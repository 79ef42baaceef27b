import numpy as np
import pytest
from helpers import refused, write

from sv_tools.errors import InputError
from sv_tools.formats import dense, kaldi, tables
from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.splits import given_enrolments, read_enrolments, sides_by_model
from sv_tools.formats.token_sources import token_source
from sv_tools.formats.trials import key_conditions, read_scores, read_trials
from sv_tools.formats.words import read_word_list


@pytest.mark.parametrize(
    "lines",
    [
        ["speaker,utterance", "s,a", "t,b"],
        ["utterance \tspeaker ", "a\ts", "b\tt"],
        ['"utterance"\t"speaker"', '"a"\t"s"', '"b"\t"t"'],
        ['"a" "s"', '"b" "t"'],
        [",spk,notes,utt", "0,s,,a", "1,t,two words,b"],
        ['"utt" "spk"', '"1" "a" "s"', '"2" "b" "t"'],
        ["a, s", "b, t"],
    ],
)
def test_a_header_gives_the_order(tmp_path, lines):
    assert read_data_dir(write(tmp_path, utt2spk=lines)).speakers == {"a": "s", "b": "t"}


def test_only_the_text_column_is_text(tmp_path):
    write(tmp_path, utt2spk=["a s", "#2 t"])
    for lines in (
        ["utterance\ttext\tsession", "a\twe, so\tday1", "#2\t\tday2"],
        ["text,utt", '"we, so",a', ",#2"],
    ):
        found = read_data_dir(write(tmp_path, text=lines)).transcripts().select("utterance", "text")
        assert found.rows() == [("#2", ""), ("a", "we, so")]
    write(tmp_path, text=["utterance text session", "a we left day1"])
    assert "spaces alone do not show where the text begins" in refused("list-terms", tmp_path)


def test_words_are_not_taken_for_a_header(tmp_path):
    lines = ['a the "text" of the file', "b1 so, text, file, and so on"]
    found = tables.read_keyed_lines(write(tmp_path, text=lines) / "text", "utterance", "text")
    assert [f"{key} {text}" for _, key, text in found.rows()] == lines


def test_ids_with_commas(tmp_path):
    write(tmp_path, utt2spk=["Lee,K-1 Lee,K", "Lee,K-2 Lee,K"], text=["Lee,K-1 we left", "Lee,K-2 no"])
    tokens = token_source(tmp_path).whole()
    assert (tokens.sides, tokens.offsets.tolist()) == (["Lee,K-1", "Lee,K-2"], [0, 2, 3])
    enroll = write(tmp_path / "protocol", enroll=["Lee,K Lee,K-1 Lee,K-2"]) / "enroll"
    assert sides_by_model(read_enrolments(enroll)) == {"Lee,K": ["Lee,K-1", "Lee,K-2"]}


def test_channels_from_zero(tmp_path):
    write(
        tmp_path,
        utt2spk=["l x", "r y"],
        reco2file_and_channel=["l call 0", "r call 1"],
        words__ctm=["call 1 0 1 right", "call 0 0 1 left"],
    )
    assert read_data_dir(tmp_path).channels == {"l": ("call", "A"), "r": ("call", "B")}
    tokens = token_source(tmp_path).whole()
    assert [tokens.vocabulary[at] for at in tokens.ids] == ["left", "right"]


def test_a_comment_after_a_listed_word(tmp_path):
    assert read_word_list(write(tmp_path, keep=["um  # a filler", "the,#so"]) / "keep") == ["the", "um"]


KEYS = {
    "sre08": ["model_id,segment_id,channel,trial_status,c1", "7,x,a,target,Y", "7,x,b,nontarget,N"],
    "sre10": ["7,x,A,target,Y,N", "7,x,B,nontarget,N,N"],
    "sre12": ["7,x,A,target,Y", "7,x,B,known_nontarget,N"],
    "kaldi": ["7 x target Y N", "7 x:b nontarget N N"],
    "sre16": ["modelid\tsegment\tside\ttargettype\tc1", "7\tx\ta\ttarget\tY", "7\tx\tb\tnontarget\tN"],
    "sre21": ["modelid\tsegmentid\ttargettype\tC1\tnote", "7\tx\ttarget\tY\t", "7\tx:b\tnontarget\tN\ta b"],
}
SCORES = {
    "sre08": ["short2 n short3 m 7 x b f -3.5", "short2 n short3 m 7 x a t 1250.5"],
    "sre10": ["core core m 7 x b f -3.5", "core core m 7 x a t 1250.5"],
    "sre12": ["7,x,B,-3.5", "7,x,A,1250.5"],
    "sre18": ["modelid\tsegmentid\tside\tLLR", "7\tx\tb\t-3.5", "7\tx\ta\t1250.5"],
    "speechbrain": ["7 x:b 0 -3.5", "7 x 1 1250.5"],
    "pandas": [",Unnamed: 0,model,side,score,notes", "0,0,7,x:b,-3.5,", "1,1,7,x,1250.5,so so"],
    "unknown names": ["file1,file2,label,score", "7,x:b,0,-3.5", "7,x,1,1250.5"],
    "french": ["model;side;score", "7;x:b;−3,5", "7;x;1\u00a0250,5"],
    "german": ["7;x:b;-3,5", "7;x;1.250,5"],
    "english": ["7,x:b,-3.5", '7,x,"1,250.5"'],
}


@pytest.mark.parametrize("name", KEYS)
def test_keys_and_their_conditions(tmp_path, name):
    path = write(tmp_path, key=KEYS[name]) / "key"
    assert "c1" in key_conditions(path)
    assert read_trials(path, ["c1", "size"]).drop("line").rows() == [
        ("7", "x", True, "Y"),
        ("7", "x:b", False, "N"),
    ]


@pytest.mark.parametrize("name", SCORES)
def test_score_tables(tmp_path, name):
    write(tmp_path, key=KEYS["kaldi"], scores=SCORES[name])
    assert read_scores(tmp_path / "scores").for_trials(read_trials(tmp_path / "key")).tolist() == [
        1250.5,
        -3.5,
    ]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["m x 1 250,5", "m y 3,5", "m z 2"], "line 1: expected the fields"),
        (["m,x,2.5", 'm,y,"1,250"'], "line 2: the score '1,250' may be in thousands"),
        (["model,side,first,second", "m,x,1,2"], "no column for the score, among model, side, first, second"),
        (["m x 1 0", "m y 0 0"], "either of the last two columns"),
    ],
)
def test_unclear_scores_are_refused(tmp_path, lines, cause):
    with pytest.raises(InputError, match=cause):
        read_scores(write(tmp_path, scores=lines) / "scores")


def test_enrolments_by_speaker(tmp_path):
    data = read_data_dir(write(tmp_path, utt2spk=["a1 a", "a2 a", "a3 a", "b1 b"]))
    trials = read_trials(write(tmp_path / "protocol", trials=["a a3 target", "a b1 nontarget"]) / "trials")
    with pytest.raises(InputError, match=r"the model 'a' is a speaker.*Add protocol/enroll"):
        given_enrolments(data, data.path / "protocol", trials)
    write(tmp_path / "protocol", enrolls=["a1", "a2"])
    assert sides_by_model(given_enrolments(data, data.path / "protocol", trials)[1]) == {"a": ["a1", "a2"]}


def test_missing_vectors_and_offsets(tmp_path):
    archive = tmp_path / "a.ark"
    offsets = kaldi.write_archive(archive, [("a", np.ones(3))])
    data = read_data_dir(
        write(tmp_path, utt2spk=["a s", "b s"], embeddings__scp=[f"a {archive}:{offsets[0]}"])
    )
    with pytest.raises(InputError, match=r"embeddings\.scp has no vector for b"):
        dense.read_embeddings(data)
    write(tmp_path, embeddings__scp=[f"a {archive}"])
    for read in (lambda: dense.read_embeddings(data), lambda: kaldi.read_entry("a", str(archive))):
        with pytest.raises(InputError, match="lacks its ':offset'"):
            read()


def test_a_spaced_name_in_a_spreadsheet_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .*Ids hold no spaces"):
        tables.read_map(write(tmp_path, table=["a,s", "b,Anna Lee"]) / "table", "utterance", "speaker")
