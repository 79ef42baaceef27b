import hashlib
import html
import json
import re
import shlex
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import soxr
from helpers import ROOT, refused, rows, scores_in, shell, sv, write

from sv_tools import InputError, Verifier
from sv_tools.casework.roster import Roster
from sv_tools.corpora.degradations import Condition

SYSTEMS = ["word-llr", "word", "word-timing", "phone-tfllr", "glds-nap", "acoustic"]


@pytest.fixture(scope="module")
def case(speech, tmp_path_factory):
    """A system trained without four speakers, and the batch scores of a fixed evaluation on those four."""
    folder = tmp_path_factory.mktemp("case")
    held = [f"synthetic{n:02d}" for n in range(4)]
    data = shutil.copytree(speech, folder / "data", ignore=shutil.ignore_patterns("audio"))
    common = ["--data", data, "--exp", folder / "exp", "--systems", " ".join(SYSTEMS), "--nj=2"]
    common.append(f"--set=count-ngrams.drop-words={write(folder, names=['Piano hotel']) / 'names'}")
    shell(
        ROOT / "recipes/case/train.sh", *common, "--system", folder / "built", "--leave-out", " ".join(held)
    )
    trials = [f"m {speaker}-2 {'non' * (speaker != held[0])}target" for speaker in held]
    write(data / "protocol", enroll=[f"m {held[0]}-0 {held[0]}-1"], trials=trials)
    shell(ROOT / "recipes/jackknife/run.sh", *common, "--stop-stage=4")
    batch = {system: scores_in(folder / f"exp/scores/{system}.txt") for system in SYSTEMS}
    shutil.rmtree(folder / "exp")
    verifier = Verifier((folder / "built").rename(folder / "moved"))
    verifier.enroll("../the suspect", files(speech, "00-0") + files(speech, "00-1"))
    return verifier, batch


def files(speech, side, *suffixes):
    return [speech / f"audio/synthetic{side}.{suffix}" for suffix in suffixes or ("wav", "ctm")]


@pytest.mark.parametrize("speaker", ["00", "02"])
def test_verify_agrees_with_the_batch_recipe(case, speech, speaker):
    verifier, batch = case
    verifier.enroll("from text", files(speech, "00-0", "txt") + files(speech, "00-1", "txt"), replace=True)
    scores = verifier.verify("../the suspect", files(speech, f"{speaker}-2")).scores
    scores |= verifier.verify("from text", files(speech, f"{speaker}-2", "txt")).scores
    assert scores == pytest.approx(
        {system: batch[system]["m", f"synthetic{speaker}-2"] for system in SYSTEMS}, abs=5e-3
    )


def test_verdicts_are_bounded_and_follow_the_cost(case, speech):
    verifier, _ = case
    same, other = (
        json.loads(
            sv("verify", "--json", "--cost=1,1,0.5", verifier.folder, "../the suspect", *files(speech, s))
        )
        for s in ("00-2", "01-2")
    )
    assert same["accepted"] and not other["accepted"]
    assert (
        -1.2
        < other["log10_bounds"][0]
        <= other["log10_lr"]
        < 0
        < same["log10_lr"]
        <= same["log10_bounds"][1]
        < 1.2
    )  # twelve speakers
    assert same["validation"]["enrolment sides"] == 2
    assert verifier.verify("../the suspect", files(speech, "00-2")).accepted is None
    said = sv("verify", verifier.folder, "../the suspect", *files(speech, "00-2", "wav"))
    assert (
        "base-10" in said
        and "No decision" in said
        and "beyond the bounds" in said
        and "Not used: word needs a transcript" in said
    )


def test_explanations_are_exact_sums_with_true_counts(case, speech, tmp_path):
    verifier, _ = case
    explanation = verifier.explain("../the suspect", files(speech, "00-2"), top=100_000)
    for system, score in explanation.verdict.scores.items():
        assert sum(
            own.weight * (own.baseline + own.absent + own.rest + sum(t.contribution for t in own.terms))
            for own in explanation.streams
            if own.system == system
        ) == pytest.approx(score)
    assert all(abs(own.rest) < 1e-6 for own in explanation.streams if own.terms)
    term = next(t for own in explanation.streams if own.system == "word" for t in own.terms if t.term == "is")
    starts = [float(row[2]) for row in rows(files(speech, "00-2", "ctm")[0]) if row[4] == "is"]
    assert term.places == [f"0:{start:04.1f}" for start in starts] and term.count == len(starts)

    def rate(*sides):
        words = [row[4] for side in sides for row in rows(files(speech, side, "ctm")[0])]
        return pytest.approx(1000 * words.count("is") / len(words))

    assert (term.known_rate, term.questioned_rate) == (rate("00-0", "00-1"), rate("00-2"))
    assert term.population_rate == rate(*(f"{n:02}-{side}" for n in range(4, 16) for side in range(4)))
    shutil.copy(files(speech, "00-2", "txt")[0], tmp_path / "<u>.txt")
    assert "Against the claim" in sv(
        "explain", "--html", tmp_path / "page.html", verifier.folder, "../the suspect", tmp_path / "<u>.txt"
    )
    assert "&lt;u&gt;.txt" in (page := (tmp_path / "page.html").read_text()) and "<u>" not in page


def disguised(speech, side, folder):
    """Trimmed, quieter, resampled and coded as MP3."""
    samples, rate = soundfile.read(files(speech, side, "wav")[0])
    soundfile.write(folder / "copy.mp3", soxr.resample(samples[12345:] * 0.4, rate, 22050), 22050)
    return folder / "copy.mp3"


def test_the_same_recording_twice_is_caught_by_content(case, speech, tmp_path):
    verifier, _ = case
    assert "was enrolled on" in refused(
        "verify", verifier.folder, "../the suspect", disguised(speech, "00-1", tmp_path)
    )
    assert "Give it once" in refused(
        "enroll", verifier.folder, "new", tmp_path / "copy.mp3", *files(speech, "00-1", "wav")
    )
    assert "--leave-out synthetic09" in refused(
        "verify", verifier.folder, "../the suspect", disguised(speech, "09-1", tmp_path)
    )
    (tmp_path / "retyped.txt").write_text("Hello. " + files(speech, "09-1", "txt")[0].read_text().upper())
    assert "of the reference population" in refused(
        "enroll", verifier.folder, "new", tmp_path / "retyped.txt"
    )
    assert "new" not in verifier.speakers


def test_enrolling_replacing_removing_and_leaving_out(case, speech):
    verifier, _ = case
    sv("enroll", "--leave-out=synthetic09", verifier.folder, "known", *files(speech, "09-0"))
    assert "already enrolled" in refused("enroll", verifier.folder, "known", *files(speech, "03-0"))
    verdict = verifier.verify("known", files(speech, "09-1"))
    assert verdict.scores["glds-nap"] > -0.9 and any(
        "transforms and calibration saw them" in note for note in verdict.notes
    )
    sv("enroll", "--replace", verifier.folder, "known", *files(speech, "03-0"))
    assert verifier.verify("known", files(speech, "03-1")).log10_lr > 0
    sv("enroll", "--remove", verifier.folder, "known")
    assert "'known' is not enrolled" in refused("verify", verifier.folder, "known", *files(speech, "03-1"))


@pytest.mark.parametrize(
    ("seconds", "rate", "message"), [(2, 8000, "too little speech"), (20, 4000, "needs 8000 Hz or more")]
)
def test_unfit_audio_is_refused(case, speech, tmp_path, seconds, rate, message):
    samples, _ = soundfile.read(files(speech, "00-3", "wav")[0], seconds * 8000)
    soundfile.write(tmp_path / "test.wav", soxr.resample(samples, 8000, rate), rate)
    with pytest.raises(InputError, match=message):
        case[0].verify("../the suspect", tmp_path / "test.wav")


def altered(speech, side, folder, change):
    samples, rate = soundfile.read(files(speech, side, "wav")[0], dtype="float32")
    soundfile.write(path := folder / f"{side}.wav", change(samples), rate)
    return path


@pytest.mark.parametrize("condition", ["opus:6", "reverb:0.5", "pink:0"])
def test_audio_in_other_conditions_is_declined_and_words_still_answer(case, speech, tmp_path, condition):
    verifier, _ = case
    audio = altered(
        speech,
        "01-3",
        tmp_path,
        lambda x: Condition.parse(condition).degrade(x, 8000, np.random.default_rng(0)),
    )
    assert "--degrade" in refused("verify", verifier.folder, "../the suspect", audio)
    assert "--degrade" in refused("enroll", verifier.folder, "new", audio)
    verdict = verifier.verify("../the suspect", [audio, *files(speech, "01-3", "ctm")])
    assert "word" in verdict.scores and "not validated" in verdict.unused["acoustic"]


def test_an_announcement_in_both_recordings_is_declined_until_it_is_left_out(case, speech, tmp_path):
    verifier, _ = case
    announcement, _ = soundfile.read(files(speech, "00-0", "wav")[0], 7 * 8000, start=16000)
    audio = altered(speech, "00-2", tmp_path, lambda samples: np.concatenate([announcement, samples]))
    assert "holds the same sound as synthetic00-0" in refused(
        "verify", verifier.folder, "../the suspect", audio
    )
    expected = verifier.verify("../the suspect", files(speech, "00-2", "wav")).scores
    assert verifier.verify("../the suspect", audio, spans="7-").scores == pytest.approx(expected, abs=1e-4)


def test_the_folder_holds_no_one_left_out_and_no_dropped_word(case, speech):
    verifier, _ = case
    said = " ".join(files(speech, f"{n:02}-0", "txt")[0].read_text() for n in range(16))
    assert "piano" in said and "hotel" in said
    stored = [path for path in verifier.folder.rglob("*") if path.is_file()]
    content = b"".join(path.read_bytes() for path in stored if path.parent.name != "speakers")
    for encoding in ("utf-8", "utf-32-le"):  # numpy's strings are the latter
        assert "synthetic04".encode(encoding) in content
        for text in ["piano", "hotel", *(f"synthetic0{number}" for number in range(4))]:
            assert text.encode(encoding) not in content
    per_side = [path for path in stored if path.name in ("sides.npy", "digests.npy", "coordinates.npy")]
    assert {len(np.load(path)) for path in per_side} == {12 * 4}
    assert {path.stat().st_mode & 0o77 for path in [verifier.folder, *verifier.folder.rglob("*")]} == {0}


@pytest.mark.parametrize(
    "pattern", ["stages/count*/indptr.npy", "stages/*/*.ark", "calibration0_weights.npy"]
)
def test_damage_that_keeps_the_size_is_refused(case, speech, tmp_path, pattern):
    folder = shutil.copytree(case[0].folder, tmp_path / "system")
    zeroed(damaged := next(folder.glob(pattern)), -12)
    assert damaged.name in refused("verify", folder, "../the suspect", *files(speech, "00-2"))
    sv("enroll", "--remove", folder, "../the suspect")


def zeroed(path, start):
    content = bytearray(path.read_bytes())
    assert any(content[start : start + 8])
    content[start : start + 8] = bytes(8)
    path.write_bytes(content)


def test_a_changed_bound_is_refused(case, speech, tmp_path):
    folder = shutil.copytree(case[0].folder, tmp_path / "system")
    record = json.loads((folder / "record.json").read_text())
    record["details"]["calibrations"][0]["bounds"][1] += 1
    (folder / "record.json").write_text(json.dumps(record))
    assert "is damaged" in refused("verify", folder, "../the suspect", *files(speech, "00-2"))


@pytest.fixture
def unenrolled(case, tmp_path):
    return Verifier(shutil.copytree(case[0].folder, tmp_path / "system", ignore=lambda *_: ["speakers"]))


@pytest.mark.parametrize(("start", "is_named"), [(-9000, True), (60, False)])
def test_a_damaged_speaker_is_refused_and_can_be_removed(unenrolled, speech, start, is_named):
    unenrolled.enroll("Ann", files(speech, "00-0", "wav"))
    (stored,) = unenrolled.folder.glob("speakers/*")
    zeroed(stored, start)
    assert "'Ann' is damaged" in refused("verify", unenrolled.folder, "Ann", *files(speech, "00-2"))
    assert unenrolled.speakers == ["Ann" if is_named else stored.name]
    unenrolled.remove(unenrolled.speakers[0])
    assert not list(unenrolled.folder.glob("speakers/*"))


def test_a_killed_enrolment_changes_nothing_and_its_remains_go(unenrolled, speech):
    unenrolled.enroll("Ann", files(speech, "00-0", "txt"))
    before = unenrolled.verify("Ann", files(speech, "00-2", "txt"))
    killed_while_writing = (
        "import os, sys; from sv_tools.cli import main; "
        f"os.fsync = lambda _: os.kill(os.getpid(), {signal.SIGKILL:d}); main()"
    )
    replacing = ["enroll", "--replace", unenrolled.folder, "Ann", *files(speech, "01-0", "txt")]
    shell(sys.executable, "-c", killed_while_writing, *replacing, succeeds=False)
    assert len(list((unenrolled.folder / "speakers").iterdir())) == 2
    assert unenrolled.verify("Ann", files(speech, "00-2", "txt")) == before
    unenrolled.remove("Ann")
    assert not list((unenrolled.folder / "speakers").iterdir())


def test_of_two_enrolments_under_one_name_one_is_refused(unenrolled, speech, monkeypatch):
    both_are_trained, add = threading.Barrier(2, timeout=60), Roster.add

    def add_together(*arguments, **options):
        both_are_trained.wait()
        add(*arguments, **options)

    monkeypatch.setattr(Roster, "add", add_together)
    with ThreadPoolExecutor(2) as pool:
        calls = [
            pool.submit(Verifier(unenrolled.folder).enroll, "Ann", files(speech, side, "txt"))
            for side in ("00-0", "01-0")
        ]
    (error,) = [call.exception() for call in calls if call.exception()]
    assert isinstance(error, InputError) and "already enrolled" in str(error)


@pytest.mark.parametrize("name", ["", " \u00a0", "x\nDecision: accept", "x\u2028y", "\u202eAnn", "Jos\udce9"])
def test_a_name_must_be_plain_text(case, speech, name):
    for command, remedy in [("enroll", "Give"), ("verify", "is not enrolled")]:
        said = refused(command, case[0].folder, name, *files(speech, "00-3", "txt"))
        assert remedy in said and len(said.splitlines()) == 1


def test_spellings_that_look_alike_are_one_name(unenrolled, speech):
    unenrolled.enroll("Jose\u0301  Luis ", files(speech, "00-0", "txt"))
    assert "already enrolled" in refused("enroll", unenrolled.folder, "José Luis", *files(speech, "01-0"))
    assert unenrolled.verify("Jose\u0301 Luis", files(speech, "00-1", "txt")).speaker == "Jos\u00e9 Luis"


def test_compare_gives_what_enroll_and_verify_give_and_stores_nothing(case, speech, unenrolled):
    known, questioned = files(speech, "00-0") + files(speech, "00-1"), files(speech, "02-2")
    before = sorted(unenrolled.folder.rglob("*"))
    compared = json.loads(sv("compare", "--json", unenrolled.folder, *known, *questioned))
    verified = case[0].verify("../the suspect", questioned)
    assert (compared["scores"], compared["log10_lr"]) == (verified.scores, verified.log10_lr)
    assert compared["accepted"] is None and compared["log10_threshold"] is None
    assert sorted(unenrolled.folder.rglob("*")) == before
    assert "only one recording" in refused("compare", unenrolled.folder, *questioned)
    assert "do not all come last" in refused(
        "compare", unenrolled.folder, *known, known[0].with_suffix(".txt")
    )
    with pytest.raises(InputError, match="is the same recording"):
        unenrolled.compare(files(speech, "00-0", "txt"), files(speech, "00-0", "ctm"))


def test_search_ranks_by_the_ratios_of_verify_and_accounts_for_everyone(unenrolled, speech):
    for name in ("00", "01", "02"):
        unenrolled.enroll(name, files(speech, f"{name}-0", "wav"))
    unenrolled.enroll("from text", files(speech, "03-0", "txt"))
    unenrolled.enroll("this very file", questioned := files(speech, "01-1", "wav"))
    ranking = unenrolled.search(questioned)
    assert ranking.candidates[0].speaker == "01" and len(ranking.candidates) == 3
    for candidate in ranking.candidates:
        verdict = unenrolled.verify(candidate.speaker, questioned)
        assert (candidate.scores, candidate.log10_lr) == (verdict.scores, verdict.log10_lr)
    best, *_, worst = ranking.candidates
    assert best.false_alarm_rate < 0.2 < worst.false_alarm_rate
    assert 2 * best.false_alarm_rate < best.false_hit_chance < best.expected_false_hits
    assert "needs a transcript" in ranking.unranked["from text"]
    assert "Not ranked: this very file: synthetic01-1 is the same recording" in str(ranking)
    listed = json.loads(sv("list-speakers", "--json", unenrolled.folder))
    assert [entry["speaker"] for entry in listed] == unenrolled.speakers
    assert "word" in listed[3]["systems"] and "acoustic" not in listed[3]["systems"]


def test_the_timeline_shows_where_the_speaker_is_heard(case, speech, tmp_path, monkeypatch):
    monkeypatch.setattr("sv_tools.casework.weighing.Questioned._faults_with", lambda *_: {})  # two voices
    other, _ = soundfile.read(files(speech, "03-2", "wav")[0], dtype="float32")
    audio = altered(speech, "00-2", tmp_path, lambda samples: np.concatenate([other, samples]))
    change = len(other) / 8000
    timelines = case[0].explain("../the suspect", audio).timelines
    assert timelines.keys() == {"glds-nap", "acoustic"}
    assert max(part.score for part in timelines["acoustic"] if part.end < change) < min(
        part.score for part in timelines["acoustic"] if part.start > change
    )


def test_the_report_names_its_files_and_decides_only_when_asked(case, speech, tmp_path):
    verifier, page, questioned = case[0], tmp_path / "case.html", files(speech, "00-2")
    verdict = verifier.verify("../the suspect", questioned, html=page)
    text = page.read_text()
    for path in questioned + files(speech, "00-0") + files(speech, "00-1"):
        assert hashlib.sha256(path.read_bytes()).hexdigest() in text
    for system, log10_lr in verdict.system_log10_lrs.items():
        assert re.search(rf">{system}</td>.*<td>{re.escape(f'{log10_lr:+.2f}')}</td>", text)
    assert "Tippett plot of" in text and "with 2 enrolment sides" in text and "16 bit PCM, 8,000 Hz" in text
    assert "passed" in text and "FAILED" not in text and not page.stat().st_mode & 0o77
    assert not re.search("(?i)decision|prior|accept", re.sub('src="data:[^"]*"', "", text))
    assert set(re.findall(r'(?:src|href)="(\w+)', text)) == {"data"}
    transcripts = files(speech, "00-0", "txt") + files(speech, "00-2", "txt")
    said = sv("compare", "--cost=1,1,0.5", "--html", page, verifier.folder, *transcripts)
    assert "prior probability of 0.5" in page.read_text()
    assert sv(*shlex.split(html.unescape(re.search("<pre>sv-tools (.*)</pre>", page.read_text())[1]))) == said
    for taken in (files(speech, "00-3", "txt")[0], verifier.folder / "validation.html"):
        with pytest.raises(InputError, match=r"not a report|in the system folder"):
            verifier.verify("../the suspect", questioned, html=taken)
