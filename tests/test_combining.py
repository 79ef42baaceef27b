"""Combining and dividing data directories. All text here is synthetic."""

from helpers import refused, rows, subset, sv, text_corpus, write
from hypothesis import given, settings
from hypothesis import strategies as st

from sv_tools.formats.datadir import read_data_dir
from sv_tools.formats.tokens import read_label_rows


def meetings(folder):
    """Three recordings of two speakers each, with every kind of table."""
    turns = [
        (f"{name}-m{at}-{turn}", name, f"m{at}", 2 * turn + place)
        for at, pair in enumerate(["ab", "bc", "ca"])
        for place, name in enumerate(pair)
        for turn in range(2)
    ]
    sides = sorted({f"{speaker}-{recording}" for _, speaker, recording, _ in turns})
    return write(
        folder,
        utt2spk=[f"{turn} {speaker}" for turn, speaker, _, _ in turns],
        segments=[f"{turn} {recording} {start} {start + 1}" for turn, _, recording, start in turns],
        text=[f"{turn} said {turn}" for turn, *_ in turns],
        words__ctm=[f"{turn} 1 0.25 0.5 {turn}" for turn, *_ in turns],
        wav__scp=[f"m{at} /audio/m{at}.wav" for at in range(3)],
        utt2lang=[f"{turn} l{start}" for turn, _, _, start in turns],
        side2topic=[f"{side} about-{side}" for side in sides],
        spk2gender=["a f", "b m", "c f"],
        spk2age=["a 30", "b 40", "c 50"],
    )


def facts(path):
    """All that a directory says of each utterance."""
    data = read_data_dir(path)
    labels = {name: data.labels(name) for name in data.label_names()}
    text, language, age = (
        {key: rest for key, *rest in rows(path / name)} for name in ("text", "utt2lang", "spk2age")
    )
    timed = {
        row[0]: row[1:] for row in read_label_rows(data).select("utterance", "start", "token").iter_rows()
    }
    return {
        name: (
            speaker,
            side,
            start,
            end,
            data.audio[recording],
            text[name],
            language[name],
            age[speaker],
            timed[name],
            {label: table[side] for label, table in labels.items()},
        )
        for name, speaker, recording, start, end, side in data.utterances.iter_rows()
    }


@settings(max_examples=8)
@given(st.sets(st.sampled_from(["a-m0", "a-m2", "b-m0", "b-m1", "c-m1", "c-m2"]), min_size=1, max_size=5))
def test_a_subset_and_the_rest_combine_to_the_whole(tmp_path_factory, sides):
    root = tmp_path_factory.mktemp("meetings")
    whole = facts(data := meetings(root / "data"))
    some = subset(data, root / "some", sides)
    assert facts(some) == {name: fact for name, fact in whole.items() if fact[1] in sides}
    sv("subset-data", "--without", "--sides", root / "lists/some", data, root / "rest")
    sv("combine-data", some, root / "rest", root / "both")
    assert facts(root / "both") == whole


def test_labels_that_only_some_sources_have_are_kept(texts, tmp_path):
    other = write(tmp_path / "other", utt2spk=["x y"], text=["x words"], side2room=["x attic"])
    sv("combine-data", texts, other, both := tmp_path / "both")
    assert read_data_dir(both).labels("room") == {"x": "attic"}
    assert "--file-sessions" in refused("make-protocol", both, tmp_path / "protocol")
    sv("subset-data", "--without", "--only=room=attic", both, tmp_path / "back")
    for label in ("gender", "session"):
        assert read_data_dir(tmp_path / "back").labels(label) == read_data_dir(texts).labels(label)


def test_clashing_ids_need_prefixes(texts, tmp_path):
    other = text_corpus(tmp_path / "other", seed=1)
    assert "--prefixes" in refused("combine-data", texts, other, tmp_path / "both")
    for options, speaker in [([], "b-s03"), (["--same-speakers"], "s03")]:
        sv("combine-data", "--prefixes=,b-", *options, texts, other, tmp_path / "both")
        speakers = read_data_dir(tmp_path / "both").speakers
        assert (len(speakers), speakers["s03-1"], speakers["b-s03-1"]) == (160, "s03", speaker)


def test_a_subset_keeps_the_trials_that_remain(texts, tmp_path):
    write(
        texts,
        enrolls=["s00-0", "s01-0"],
        trials=["s00 s00-1 target", "s00 s01-1 nontarget", "s00 s02-1 nontarget", "s01 s00-1 nontarget"],
    )
    sv("subset-data", "--only=gender=f", texts, women := tmp_path / "women")
    assert rows(women / "enrolls") == [["s00-0"]]
    assert rows(women / "trials") == [["s00", "s00-1", "target"], ["s00", "s02-1", "nontarget"]]
    assert "Its values: f, m" in refused("subset-data", "--only=gender=x", texts, tmp_path / "none")
    assert "as the output" in refused("combine-data", texts, texts, women)
