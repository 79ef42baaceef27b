"""Counting and weighting, against the 2004 paper's equations written naively."""

import math
from collections import Counter

import numpy as np
import pytest
from helpers import refused, rows, scores_in, sv, write
from hypothesis import given
from hypothesis import strategies as st

from sv_tools.arrays import offsets_of
from sv_tools.backend.weighting import fit_term_weights
from sv_tools.formats.labels import read_token_file
from sv_tools.formats.token_sources import token_source
from sv_tools.formats.vectors import counted
from sv_tools.stages.common.lineage import Reader
from sv_tools.tokens.ngrams import count_terms, find_terms
from sv_tools.tokens.patterns import patterns_of
from sv_tools.tokens.streams import Tokens

SIDES = st.lists(
    st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=6), min_size=1, max_size=4),
    min_size=4,
    max_size=7,
)


def tokens_of(sides):
    flat = [(word, at == 0) for side in sides for line in side for at, word in enumerate(line)]
    offsets = offsets_of([sum(map(len, side)) for side in sides])
    return Tokens(
        [f"s{n}" for n in range(len(sides))],
        offsets,
        list("abcd"),
        np.array(["abcd".index(w) for w, _ in flat]),
        np.array([o for _, o in flat]),
    )


def ngrams(side, orders):
    marked = [["<s>", *line, "</s>"] for line in side]
    return Counter(
        tuple(line[at : at + n]) for line in marked for n in orders for at in range(len(line) - n + 1)
    )


def probabilities(counts):
    return {
        term: count / sum(c for other, c in counts.items() if len(other) == len(term))
        for term, count in counts.items()
    }


@given(SIDES, st.sets(st.integers(1, 5), min_size=1))
def test_counts_and_their_names(sides, orders):
    options, tokens = patterns_of(orders), tokens_of(sides)
    vectors = counted(tokens.sides, count_terms(options, tokens))
    for at, side in enumerate(sides):
        row = vectors.matrix[[at]]
        stored = dict(zip(vectors.terms.keys[row.indices].tolist(), row.data, strict=True))
        named = {
            tuple(found.term.split()): stored.pop(found.key)
            for found in find_terms(options, tokens.part(slice(at, at + 1)))
        }
        assert named == ngrams(side, orders) and not stored


@given(
    SIDES,
    st.sampled_from(["probability", "tfidf", "tfllr", "log"]),
    st.sampled_from([0, 0.5, 1]),
    st.sampled_from([1, 2]),
)
def test_kernels_follow_equations_3_5_and_8(sides, scheme, discount, floor):
    counts = [ngrams(side, (1, 2)) for side in sides]
    frequency = Counter(term for own in counts[1:] for term in own)
    counts = [
        Counter({term: c ** (1 - discount) for term, c in own.items() if frequency[term] >= floor})
        for own in counts
    ]
    background = probabilities(sum(counts[1:], Counter()))
    terms = [term for term in frequency if frequency[term] >= floor]
    expected = np.array([[probabilities(own).get(term, 0) for term in terms] for own in counts])

    def unit(matrix):
        return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)

    if scheme == "tfidf":
        expected = unit(expected * [math.log((len(sides) - 1) / frequency[term]) for term in terms])
    elif scheme == "tfllr":
        expected = expected / np.sqrt([background[term] for term in terms])
    elif scheme == "log":
        raw = np.array(
            [[math.log1p(own[term]) * (1 - math.log(background[term])) for term in terms] for own in counts]
        )
        expected = np.hstack([unit(raw[:, [len(term) == n for term in terms]]) for n in (1, 2)])
    tokens = tokens_of(sides)
    source, others = counted(tokens.sides, count_terms(patterns_of([1, 2]), tokens)), np.arange(1, len(sides))
    weights, vectors = fit_term_weights(source, others, others, scheme, discount, floor)
    np.testing.assert_allclose(vectors.gram, expected @ expected.T, atol=1e-4)
    alone = weights.apply(counted(["s0"], count_terms(patterns_of([1, 2]), tokens.part(slice(0, 1)))))
    np.testing.assert_allclose(alone.matrix.toarray(), vectors.matrix[[0]].toarray(), atol=1e-6)


def test_learnt_weights_prefer_a_habit_to_a_topic():
    rng = np.random.default_rng(0)
    # "a" is a habit of even speakers, and "b" comes up in half of anyone's sides.
    sides = [
        [["c"] * 5, ["d"] * 5, ["a" if n // 5 % 2 else "c"], ["b" if rng.random() < 0.5 else "d"]]
        for n in range(400)
    ]
    tokens = tokens_of(sides)
    weights, _ = fit_term_weights(
        counted(tokens.sides, count_terms(patterns_of([1]), tokens)),
        np.arange(400),
        np.arange(400) // 5,
        "learnt",
    )
    weight = {
        found.term: weights.weights[weights.terms.keys == found.key].item()
        for found in find_terms(patterns_of([1]), tokens)
    }
    assert weight["a"] > 3 * weight["b"]


def test_likelihood_ratio_follows_equation_7(texts, tmp_path):
    split = tmp_path / "protocol/splits/0"
    sv("make-protocol", texts, tmp_path / "protocol")
    sv("count-ngrams", "--orders=2", texts, tmp_path / "counts")
    sv("weight", "--scheme=probability", split, tmp_path / "counts", tmp_path / "p")
    sv("train-llr", "--smoothing=0.7", split, tmp_path / "p", tmp_path / "models")
    sv("score", split, tmp_path / "models", tmp_path / "p", tmp_path / "scores")
    counts = {side: ngrams([words], [2]) for side, *words in rows(texts / "text")}
    population = sum((counts[side] for side, _ in rows(split / "background")), Counter())

    def known(sides):
        own = sum((counts[side] for side in sides), Counter())
        total = sum(count for term, count in own.items() if term in population)
        return {term: count / total for term, count in own.items() if term in population}

    models, total = {model: known(sides) for model, *sides in rows(split / "enroll")}, population.total()
    for (model, side), score in list(scores_in(tmp_path / "scores").items())[::20]:
        expected = sum(
            p * math.log(0.3 * models[model].get(term, 0) / (population[term] / total) + 0.7)
            for term, p in known([side]).items()
        )
        assert score == pytest.approx(expected, abs=1e-5)


def terms(tmp_path, text, *options):
    return sv("list-terms", "--orders=1", *options, write(tmp_path, utt2spk=["u s"], text=[f"u {text}"]))


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("Well, I DON’T know... “Really?”", "well i don't know really"),
        ("Cafe\u0301 ﬁne STRASSE", "café fine straße"),
        ("yes,no -- (maybe) uh-huh! i-", "yes no maybe uh-huh i-"),
        ("你好，世界。", "你 好 世 界"),
        ("नमस्ते, दुनिया। Привет!", "नमस्ते दुनिया привет"),
    ],
)
def test_case_punctuation_and_unicode_form_change_nothing(tmp_path, typed, plain):
    found = terms(tmp_path, typed)
    assert found == terms(tmp_path, plain) and len(found.splitlines()) == len(plain.split()) + 2


def test_word_lists_hide_words(tmp_path):
    write(tmp_path, listed=["Boston, Anna"])
    assert terms(tmp_path, "anna's in boston", f"--drop-words={tmp_path}/listed") == terms(
        tmp_path, "<other> in <other>"
    )
    assert terms(tmp_path, "anna in boston", f"--keep-words={tmp_path}/listed") == terms(
        tmp_path, "anna <other> boston"
    )


def test_timing_patterns(tmp_path):
    write(tmp_path, utt2spk=["u s"], words__ctm=["u 1 0.0 0.30 so", "u 1 0.5 0.30 so", "u 1 0.8 0.1 yes"])
    assert sv(
        "list-terms", "--orders=", "--patterns=word+duration,word+word[1]+pause", tmp_path
    ).splitlines()[:3] == [
        "u 2 so (lasting 0.26–0.37 s)",
        "u 1 yes (lasting 0.097–0.14 s)",
        "u 1 so (then a pause of 0.15–0.3 s) so",
    ]
    assert "not NAME or NAME[OFFSET]" in refused("list-terms", "--patterns=colour", tmp_path)


@pytest.mark.parametrize("timed", [False, True])
def test_counts_made_in_parts_equal_those_of_the_whole(timed, tmp_path, monkeypatch):
    """Shuffled lines of two-channel calls with two speakers on each channel, and one silent side."""
    rng = np.random.default_rng(0)
    turns = [
        (f"u{call}{channel}{turn}", f"call{call}", channel, f"p{channel}{turn % 2}", 10 * turn)
        for call in range(9)
        for channel in "AB"
        for turn in range(4)
    ]
    words = {name: [f"w{n}" for n in rng.zipf(1.5, 9 * (name[:3] != "u3A"))] for name, *_ in turns}
    files = {
        "utt2spk": [f"{name} {speaker}" for name, _, _, speaker, _ in turns],
        "segments": [f"{name} {call}{channel} {at} {at + 9}" for name, call, channel, _, at in turns],
        "reco2file_and_channel": sorted({f"{call}{side} {call} {side}" for _, call, side, _, _ in turns}),
        "text": [" ".join([name, *own]) for name, own in words.items()],
        "words__ctm": [
            f"{call} {channel} {at + place} {rng.uniform(0.1, 0.9):.2f} {word}"
            for name, call, channel, _, at in turns
            for place, word in enumerate(words[name])
        ],
    }
    data = write(tmp_path / "data", **{name: rng.permutation(lines) for name, lines in files.items()})
    options = patterns_of([1, 2], ["word+pause"] * timed)
    whole = token_source(data, timed).whole()
    expected = counted(whole.sides, count_terms(options, whole))
    monkeypatch.setattr("sv_tools.formats.token_sources.TOKENS_A_PART", 60)
    monkeypatch.setattr("sv_tools.formats.counts.KEYS_AT_ONCE", 100)
    monkeypatch.setattr("sv_tools.formats.tables._BLOCK", 500)
    assert len(token_source(data, timed).parts) > 5
    sources = [data]
    if timed:
        sv("read-tokens", data, tmp_path / "tokens")
        sources.append(tmp_path / "tokens")
    for source in sources:
        sv("count-ngrams", "--stretches", "--patterns=" + "word+pause" * timed, source, tmp_path / "counts")
        found = Reader().lineage(tmp_path / "counts").source
        assert (np.diff(found.digests) >= 0).all()
        found = found.take(found.rows(expected.ids))
        np.testing.assert_array_equal(found.terms.keys, expected.terms.keys)
        np.testing.assert_array_equal(found.matrix.toarray(), expected.matrix.toarray())
        np.testing.assert_array_equal(found.digests, expected.digests)


def test_ctm_alternatives_may_span_blocks(tmp_path, monkeypatch):
    lines = ["* * <ALT_BEGIN>", "1 1 yes", "* * <ALT>", "1 1 no", "2 1 never", "* * <ALT_END>", "3 1 then"]
    path = write(tmp_path, a__ctm=[f"a 1 {line}" for line in lines]) / "a.ctm"
    monkeypatch.setattr("sv_tools.formats.tables._BLOCK", 1)
    assert read_token_file(path)["token"].to_list() == ["yes", "then"]


@given(SIDES)
def test_recency_counts_tokens_since_the_same_one_in_the_side(sides):
    tokens, patterns = tokens_of(sides).without_stretches(), patterns_of([], ["recency"])
    names = {4: "4–5", 6: "6–11", 12: "12–49", 50: "50 or more"}
    totals = counted(tokens.sides, count_terms(patterns, tokens)).matrix
    for number, side in enumerate(sides):
        words, expected = [word for line in side for word in line], Counter()
        for at, word in enumerate(words):
            distance = words[:at][::-1].index(word) + 1 if word in words[:at] else 50
            low = max(edge for edge in (1, 2, 3, 4, 6, 12, 50) if edge <= distance)
            expected[f"_ (last said {names.get(low, low)} tokens before)"] += 1
        found = find_terms(patterns, tokens.part(slice(number, number + 1)))
        assert {term.term: len(term.tokens) for term in found} == expected
        assert sorted(totals[[number]].data) == sorted(expected.values())


def test_any_kind_of_space_separates_words(tmp_path):
    lines = ["a one two three four", "b  one two\u00a0 three\u3000\tfour ", "c"]
    tokens = token_source(write(tmp_path, text=lines, utt2spk=["a s", "b s", "c s"])).whole()
    assert [tokens.vocabulary[number] for number in tokens.ids] == 2 * ["one", "two", "three", "four"]
