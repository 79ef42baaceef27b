import shutil
from collections import Counter

import pytest
import soundfile
from helpers import refused, rows, sv, text_corpus, write
from hypothesis import given, settings
from hypothesis import strategies as st


def labelled(folder, speakers=16, seed=0):
    sides = [side for side, _ in rows(text_corpus(folder, speakers, 6, seed) / "utt2spk")]
    labels = {
        "session": lambda n: f"c{n // 12}-{n % 6}",
        "channel": lambda n: n * 7 % 5,
        "topic": lambda n: n * 5 % 4,
    }
    return write(
        folder,
        **{
            f"side2{name}": [f"{side} {of(n)}" for n, side in enumerate(sides)] for name, of in labels.items()
        },
    )


@settings(max_examples=10)
@given(
    st.integers(14, 30),
    st.integers(2, 3),
    st.integers(0, 99),
    st.sampled_from(["--distinct=", "--distinct=channel", "--topic-control", "--by-gender"]),
)
def test_invariants(tmp_path_factory, speakers, folds, seed, option):
    data, out = labelled(tmp_path_factory.mktemp("data"), speakers, seed), tmp_path_factory.mktemp("protocol")
    sv("make-protocol", f"--folds={folds}", f"--seed={seed}", "--sizes=1,3,16", option, data, out)
    speaker, gender, fold = (
        dict(rows(path)) for path in (data / "utt2spk", data / "spk2gender", out / "spk2fold")
    )
    models = {model: sides for model, *sides in rows(out / "enroll")}
    counts = Counter((fold[s], gender[s]) for s in fold)
    assert {len(sides) for sides in models.values()} == {1, 3}
    assert all(abs(counts[f, g] - counts["0", g]) <= 1 for f, g in counts)
    labels = {name: dict(rows(data / f"side2{name}")) for name in ("session", "channel", "topic")}

    def wanted(sides, side):
        shares = {name: table[side] in map(table.get, sides) for name, table in labels.items()}
        owner, tested = speaker[sides[0]], speaker[side]
        barred = {
            "--distinct=channel": shares["channel"],
            "--topic-control": shares["topic"] == (owner == tested),
        }.get(option)
        return (
            (fold[owner], gender[owner]) == (fold[tested], gender[tested])
            and not shares["session"]
            and not barred
        )

    expected = [
        [m, s, "non" * (speaker[s] != speaker[own[0]]) + "target"]
        for m, own in models.items()
        for s in speaker
        if wanted(own, s)
    ]
    assert rows(out / "trials") == sorted(expected)
    for split in (out / "splits").iterdir():
        own_fold, _, own_gender = split.name.partition("-")
        others = [
            side for side, s in speaker.items() if fold[s] != own_fold and own_gender in ("", gender[s])
        ]
        assert [side for side, _ in rows(split / "background")] == others


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"trials": ["m s00-1 target", "m nobody nontarget"]}, "trials, line 2: 'nobody' is not a side"),
        ({"trials": ["m s00-1 target", "x s02-0 nontarget"]}, "line 2: the model 'x' is not in enroll"),
        ({"trials": ["m s00-0 target", "m s02-0 nontarget"]}, "which it was enrolled on"),
        ({"background": ["s02-3", "s05-0"]}, "s02 are under test and in the background"),
        ({"spk2fold": [f"s{n:02d} {n // 2}" for n in range(16)]}, "s02 are under test and in the background"),
    ],
)
def test_faults_in_a_given_protocol(texts, tmp_path, files, message):
    write(texts / "protocol", enroll=["m s00-0"], trials=["m s00-1 target", "m s02-0 nontarget"])
    sv("make-protocol", texts, tmp_path / "out")
    assert {speaker for _, speaker in rows(tmp_path / "out/splits/0/background")} == {
        f"s{n:02d}" for n in range(16)
    } - {"s00", "s02"}
    write(texts / "protocol", **files)
    assert message in refused("make-protocol", texts, tmp_path / "out")


def test_without_session_labels_it_asks(texts, tmp_path):
    sv("make-protocol", texts, tmp_path / "labelled")
    (texts / "side2session").unlink()
    assert "--file-sessions" in refused("make-protocol", texts, tmp_path / "out")
    sv("make-protocol", "--file-sessions", texts, tmp_path / "out")
    assert rows(tmp_path / "out/trials") == rows(tmp_path / "labelled/trials")


def test_trials_beside_utt2spk_are_the_protocol_and_must_agree_with_it(texts, tmp_path):
    write(texts, trials=["s00-0 s00-1 target", "s00-0 s02-0 nontarget"])
    sv("make-protocol", texts, tmp_path / "out")
    assert rows(tmp_path / "out/trials") == rows(texts / "trials")
    write(texts, trials=["s00-0 s00-1 target", "s00-0 s02-0 nontarget", "s00-0 s02-1 target"])
    assert "line 3: the label of 's00-0 s02-1' contradicts utt2spk" in refused(
        "make-protocol", texts, tmp_path / "out"
    )


def tried_against_each_other(protocol, first, second):
    models = {model: sides for model, *sides in rows(protocol / "enroll")}
    return any(
        {first, second} <= {side, *models[model]} and side in (first, second)
        for model, side, _ in rows(protocol / "trials")
    )


def test_a_retyped_copy_is_never_tried_against_its_original(texts, tmp_path):
    sv("make-protocol", texts, tmp_path / "before")
    assert tried_against_each_other(tmp_path / "before", "s03-0", "s03-4")
    said = {side: words for side, *words in rows(texts / "text")}
    said["s03-4"] = ["Well,", *(word.upper() + "." for word in said["s03-0"][20:])]
    write(texts, text=[" ".join([side, *words]) for side, words in said.items()])
    sv("make-protocol", texts, tmp_path / "made")
    assert not tried_against_each_other(tmp_path / "made", "s03-0", "s03-4")
    write(texts / "protocol", trials=["s03-0 s03-4 target", "s03-0 s03-1 target", "s03-0 s05-1 nontarget"])
    sv("make-protocol", texts, tmp_path / "given")
    assert [side for _, side, _ in rows(tmp_path / "given/trials")] == ["s03-1", "s05-1"]


def test_a_trimmed_copy_of_a_recording_joins_its_session(speech, tmp_path):
    data = shutil.copytree(speech, tmp_path / "data", ignore=shutil.ignore_patterns("audio"))
    paths = dict(rows(data / "wav.scp"))
    samples, rate = soundfile.read(paths["synthetic05-0"])
    soundfile.write(tmp_path / "copy.mp3", samples[23456:] / 2, rate)
    write(data, wav__scp=map(" ".join, (paths | {"synthetic05-3": str(tmp_path / "copy.mp3")}).items()))
    sv("make-protocol", data, tmp_path / "out")
    sessions = dict(rows(tmp_path / "out/side2session"))
    assert sessions["synthetic05-3"] == sessions["synthetic05-0"] and len(set(sessions.values())) == 63
