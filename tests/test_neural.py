"""The neural front end, on a tiny network that is built here, and a stand-in for the model hub."""

import hashlib
import http.server
import json
import shlex
import shutil
import sys
import threading
import tracemalloc

import kaldi_native_fbank
import numpy as np
import onnx
import pytest
import soundfile
import soxr
from helpers import ENV, bursts, refused, shell, sv, write

from sv_tools import InputError, Verifier
from sv_tools.acoustic.embeddings import side_embedding
from sv_tools.acoustic.filter_banks import FilterBank
from sv_tools.casework import tolerance
from sv_tools.casework.folder import SystemFolder
from sv_tools.evaluation.coverage import Measured, alone, together
from sv_tools.formats import store
from sv_tools.formats.case_files import CaseFiles
from sv_tools.formats.dense import read_foreign
from sv_tools.formats.vectors import read_dense
from sv_tools.stages.common.sample import Sample

BANK = FilterBank(16000, 80, "povey")


def network(path, seed=0, shape="B, T, 80", weights="weights", pooled="[1]"):
    """The mean over frames of rectified random projections, which tells synthetic voices apart."""
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]>
        tiny (float[{shape}] feats) => (float[] embs) {{
            projected = MatMul(feats, {weights})
            rectified = Relu(projected)
            embs = ReduceMean<axes = {pooled}, keepdims = 0>(rectified)
        }}"""
    )
    values = np.random.default_rng(seed).normal(size=(80, 48)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, weights))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def audio_data(folder, rate=16000, **sides):
    folder.mkdir(parents=True, exist_ok=True)
    for side, samples in sides.items():
        soundfile.write(folder / f"{side}.wav", np.asarray(samples, np.int16), rate)
    return write(
        folder,
        utt2spk=[f"{side} {side}" for side in sides],
        wav__scp=[f"{side} {folder / side}.wav" for side in sides],
    )


def cosine(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


@pytest.fixture
def model(tmp_path):
    return network(tmp_path / "models/tiny.onnx")


@pytest.fixture
def data(tmp_path):
    return audio_data(tmp_path / "data", a=bursts(3, 16000))


@pytest.mark.parametrize("bank", [BANK, FilterBank(16000, 80, "hamming"), FilterBank(8000, 40, "povey")])
def test_filter_banks_are_kaldis(bank):
    samples = np.r_[bursts(1, bank.rate) + 200, np.zeros(1000)].astype(np.float32)
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, bank.rate
    options.frame_opts.window_type, options.mel_opts.num_bins = bank.window, bank.bands
    kaldi = kaldi_native_fbank.OnlineFbank(options)
    kaldi.accept_waveform(bank.rate, samples.tolist())
    expected = np.array([kaldi.get_frame(at) for at in range(kaldi.num_frames_ready)])
    np.testing.assert_allclose(bank.log_energies(bank.frames(samples)), expected, atol=0.01)


def test_the_network_gets_each_frame_of_speech_once_whatever_the_blocks():
    samples = bursts(130, 16000).astype(np.float32)

    def embedded(size):
        chunks = []

        def deviations(chunk):
            chunks.append(chunk)
            return chunk.std(axis=0)

        return side_embedding(
            lambda: np.split(samples, range(size, len(samples), size)), BANK, deviations
        ), chunks

    (whole, chunks), (in_blocks, _) = embedded(len(samples)), embedded(12345)
    lengths = list(map(len, chunks))
    assert np.array_equal(whole.vector, in_blocks.vector)
    assert sum(lengths) == round(100 * whole.seconds) and 0.55 < whole.seconds / 130 < 0.7
    assert max(lengths) <= 600 and max(lengths) - min(lengths) <= 1
    assert max(np.abs(chunk.mean(axis=0)).max() for chunk in chunks) < 1e-3


def test_memory_does_not_grow_with_a_recordings_length():
    minute, bank = bursts(60).astype(np.float32), FilterBank(8000, 40, "povey")

    def peak(minutes):
        tracemalloc.start()
        side_embedding(lambda: (minute.copy() for _ in range(minutes)), bank, lambda chunk: chunk[0])
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(18) < 1.1 * peak(6)


def test_music_tones_and_silence_are_not_speech(model, speech, tmp_path):
    voice, rate = soundfile.read(speech / "audio/synthetic00-0.wav", dtype="int16")
    times = np.arange(rate // 2) / rate
    notes = np.random.default_rng(0).choice([262, 294, 330, 392, 440], 20)
    tune = np.concatenate(
        [sum(3000 / k * np.sin(2 * np.pi * k * f * times) for k in (1, 2, 3)) for f in notes]
    )
    tone = 5000 * np.sin(2 * np.pi * 425 * np.arange(3 * rate) / rate)
    sides = {"plain": voice, "held": np.r_[tune, np.zeros(rate), tone, np.zeros(rate), voice]}
    data = audio_data(tmp_path / "data", rate, **sides, mute=np.zeros(rate), click=voice[:100])
    sv("extract-embeddings", "--model", model, data, tmp_path / "out")
    vectors = read_dense(tmp_path / "out")
    plain, held, mute, click = vectors.amounts[vectors.rows(["plain", "held", "mute", "click"])]
    assert 0.4 < plain / (len(voice) / rate) < 0.95 and held == pytest.approx(plain, rel=0.15)
    assert mute == click == 0
    sv("copy-vectors", tmp_path / "out", tmp_path / "x.npz")
    exported = read_foreign(tmp_path / "x.npz")
    assert cosine(exported["plain"], exported["held"]) > 0.999


def test_a_side_is_its_own_segments_in_order_of_time(model, tmp_path):
    first, other, second = (bursts(4, 16000, seed) for seed in range(3))
    joined = audio_data(tmp_path / "joined", ann=np.r_[first, second], bob=other)
    talk = audio_data(tmp_path / "talk", talk=np.r_[first, other, second])
    write(
        talk, utt2spk=["u1 ann", "u2 bob", "u3 ann"], segments=["u1 talk 8 12", "u2 talk 4 8", "u3 talk 0 4"]
    )
    for data in (joined, talk):
        sv("extract-embeddings", "--model", model, data, data / "out")
    expected, found = (read_foreign(data / "out/vectors.scp") for data in (joined, talk))
    assert [np.array_equal(found[f"{name}-talk"], expected[name]) for name in expected] == [True, True]


def test_mixed_bands_are_refused_until_one_is_chosen(model, tmp_path):
    wide = bursts(4, 16000)
    data = audio_data(tmp_path / "data", wide=wide)
    soundfile.write(data / "narrow.wav", soxr.resample(wide / 32768, 16000, 8000), 8000, "FLOAT")
    write(data, utt2spk=["a a", "b b"], wav__scp=[f"a {data}/wide.wav", f"b {data}/narrow.wav"])
    command = ["extract-embeddings", "--model", model, data, tmp_path / "out"]
    assert "extract-embeddings.sample-rate=8000" in refused(*command)
    sv(*command, "--sample-rate=8000")
    assert cosine(*read_foreign(tmp_path / "out/vectors.scp").values()) > 0.9999


def test_a_model_is_known_by_its_content_and_brings_its_window(model, data, tmp_path):
    def extracted(*options):
        sv("extract-embeddings", *options, data, tmp_path / "out")
        record = store.read_record(tmp_path / "out")
        return record.fingerprint, record.chain[0]["window"], read_dense(tmp_path / "out").matrix.tolist()

    first = extracted("--model", model)
    assert first[1] == "povey" and extracted("--model", model.parent) == first
    hamming = extracted("--model", model, "--window=hamming")
    assert hamming[2] != first[2]
    assert extracted("--model", shutil.copy(model, tmp_path / "voxceleb_tiny.onnx")) == hamming
    assert extracted("--model", network(tmp_path / "renamed.onnx", weights="mean_vec"))[1:] == hamming[1:]
    assert extracted("--model", network(model, seed=1))[2] != first[2]


def test_what_is_no_speaker_model_is_refused_with_a_remedy(model, data, tmp_path, monkeypatch):
    (tmp_path / "cut.onnx").write_bytes(model.read_bytes()[:1000])
    network(model.with_name("second.onnx"))
    for given, message in {
        tmp_path / "absent.onnx": "does not exist. Give an .onnx file",
        "": "does not exist",
        data: "holds no .onnx file",
        model.parent: "several .onnx files",
        data / "a.wav": "not a whole ONNX model",
        tmp_path / "cut.onnx": "not a whole ONNX model",
        network(tmp_path / "fixed.onnx", shape="B, 200, 80"): "takes inputs of the shapes",
        network(tmp_path / "frames.onnx", pooled="[0]"): "gives an output of the shape",
    }.items():
        assert message in refused("extract-embeddings", "--model", given, data, tmp_path / "out")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert 'pip install ".[neural]"' in refused(
        "extract-embeddings", "--model", model, data, tmp_path / "out"
    )


@pytest.fixture
def hub(model):
    """Serves one model under two names, as Hugging Face does. Gives its address and the requests."""
    content, commit, asked = model.read_bytes(), "0" * 40, []
    files = {"Wespeaker/wespeaker-voxceleb-resnet34-LM": "voxceleb_resnet34_LM.onnx", "lab/tiny": "tiny.onnx"}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.command, self.path))
            name = next((name for name in files if f"/{name}" in self.path), None)
            if name is None or ("/resolve/" in self.path and not self.path.endswith(files[name])):
                self.send_error(404)
                return
            body = content
            if "/tree/" in self.path:
                entry = {"type": "file", "path": files[name], "size": len(content), "oid": commit}
                body = json.dumps([entry]).encode()
            elif self.path.startswith("/api/"):
                body = json.dumps(
                    {"id": name, "sha": commit, "siblings": [{"rfilename": files[name]}]}
                ).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_hub_models_are_fetched_once_and_then_need_no_network(hub, model, data, tmp_path):
    address, asked = hub
    env = {name: value for name, value in ENV.items() if not name.startswith("HF_")}
    env |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "cache"), "no_proxy": "127.0.0.1"}

    # A process of its own, since the hub's client reads its settings on import.
    given = [("", "default"), ("--model=lab/tiny", "other")] * 2 + [("--model=lab/absent", "none")]
    commands = [f"sv-tools extract-embeddings {option} {data} {tmp_path / out}" for option, out in given]
    said = shell("sv-tools", "run", write(tmp_path, job__sh=commands) / "job.sh", env=env, succeeds=False)
    links = [store.read_record(tmp_path / out).chain[0] for out in ("default", "other")]
    assert [link["window"] for link in links] == ["hamming", "povey"]
    assert {link["model_sha256"] for link in links} == {store.file_hash(model)}
    assert said.count("is up to date") == 2
    for_models = [(method, path) for method, path in asked if "Wespeaker" in path or "lab/tiny" in path]
    assert len(set(for_models)) == len(for_models) > 0
    assert "could not be fetched from Hugging Face" in said and "--model=FILE" in said


@pytest.mark.parametrize(
    ("given", "threads"), [({}, 4), ({"OMP_NUM_THREADS": "3,1"}, 3), ({"SLURM_CPUS_PER_TASK": "2"}, 2)]
)
def test_casework_keeps_to_the_threads_that_it_was_given(given, threads):
    """On eight cores, and after the executable has set its own default of one thread."""
    code = (
        "import atexit, os; from sv_tools.cli import main; os.sched_getaffinity = lambda _: range(8); "
        "atexit.register(lambda: print(__import__('sv_tools.threads').threads.case_threads())); main()"
    )
    unset = {name: ENV[name] for name in ENV.keys() - {"OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS"}}
    assert shell(sys.executable, "-c", code, "--version", env=unset | given).split()[-1] == str(threads)


def test_a_lone_side_may_be_called_side(model, tmp_path):
    sv(
        "extract-embeddings",
        "--model",
        model,
        audio_data(tmp_path / "d", side=bursts(3, 16000)),
        tmp_path / "v",
    )
    assert read_dense(tmp_path / "v").ids == ["side"]


def test_harm_tells_a_shared_shift_from_a_lost_voice():
    rng = np.random.default_rng(0)
    sides = rng.normal(size=(40, 100))
    clean = sides + 0.5 * rng.normal(size=sides.shape)
    assert tolerance.harm(sides, clean, 2 * clean) == pytest.approx((0, 0), abs=1e-9)
    loss, rise = tolerance.harm(sides, clean, clean + 0.5 * rng.normal(size=100))
    assert loss < 0.15 and rise > 1
    loss, rise = tolerance.harm(sides, clean, clean + 2 * rng.normal(size=sides.shape))
    assert loss > 0.4 and abs(rise) < 0.3


def test_limits_admit_only_what_was_measured_to_be_borne():
    rng, moves = np.random.default_rng(0), 12 * np.eye(12)
    speakers = np.repeat(np.arange(60), 3)

    def side(move=0):
        return Measured(rng.normal(size=12) + move + 0.3 * rng.normal(size=(2, 12)), 60)

    def effect(move, loss, rise):
        excerpted = range(0, 96, 3)
        shifts = {at: move + 0.3 * rng.normal(size=12) for at in excerpted}
        return tolerance.Effect({at: side(move) for at in excerpted}, shifts, loss, rise)

    sides = [side() for _ in speakers]
    effects = [effect(moves[0], 0.05, 0.1), effect(moves[1], 0.05, 2), effect(moves[2], 0.6, 0.1)]
    checks = tolerance.fit_tolerant_coverage(sides, speakers, np.arange(180), effects)
    of_one_side, of_pairs = tolerance.fit_tolerant_coverage(sides, speakers, np.arange(180), effects[::2])
    assert of_one_side[0] is of_pairs[0] and checks[0][0] is not checks[1][0]

    def is_answered(known, questioned):
        for spread, limits in checks:
            first, second = spread.place(known), spread.place(questioned)
            for statistics in (alone(first), alone(second), together(first, second)):
                if any(value > limits.get(check, np.inf) for check, value in statistics.items()):
                    return False
        return True

    def answered(known, questioned):
        return np.mean([is_answered(side(known), side(questioned)) for _ in range(40)])

    assert min(answered(0, 0), answered(moves[0], moves[0]), answered(0, moves[1])) > 0.6
    assert max(answered(moves[1], moves[1]), answered(0, moves[2]), answered(0, moves[3])) == 0


def test_a_moved_system_folder_scores_with_its_own_model_and_checks_conditions(
    model, speech, tmp_path, monkeypatch
):
    """The commands of case/train.sh, in this process and with few degradations, since that is quicker."""
    monkeypatch.setattr(tolerance, "DEGRADATIONS", {"lowpass:3000": "less treble", "noise:0": "more hiss"})
    model = model.parent.rename(tmp_path / "<private>") / model.name
    exp, left_out = tmp_path / "exp", " ".join(f"synthetic0{number}" for number in range(4))
    sv(
        "make-protocol",
        "--deploy",
        "--folds=2",
        "--sizes=1",
        "--leave-out",
        left_out,
        speech,
        exp / "protocol",
    )
    sv("plan", "--systems=neural", "--set", f"extract-embeddings.model={model}", "--nj=1", speech, exp)
    for script in sorted(exp.glob("plan/*/1.sh")):
        for line in script.read_text().splitlines():
            if line.startswith("sv-tools"):
                sv(*shlex.split(line)[1:])
    sv("tidy", exp)
    sv("pack-system", speech, exp, tmp_path / "built")
    sha256 = store.file_hash(model)
    for folder in (model.parent, exp):
        shutil.rmtree(folder)
    verifier = Verifier((tmp_path / "built").rename(tmp_path / "moved"))
    assert [path for path in verifier.folder.rglob("*.*") if b";private&" in path.read_bytes()] == []
    assert [path for path in verifier.folder.rglob("*.*") if b"<private>" in path.read_bytes()] == []
    assert "--model=tiny.onnx" in (verifier.folder / "validation.html").read_text()
    (record,) = map(store.read_record, verifier.folder.glob("stages/extract-embeddings*"))
    assert record.settings["model"] == "tiny.onnx" and sha256 in record.chain[0].values()
    known, same, other = (speech / f"audio/synthetic{side}.wav" for side in ("00-0", "00-2", "01-2"))
    verifier.enroll("someone", known)
    verdicts = [verifier.verify("someone", file) for file in (same, other)]
    assert verdicts[0].scores["neural"] > verdicts[1].scores["neural"]

    samples, rate = soundfile.read(same)
    wide = soxr.resample(samples, rate, 16000)
    treble = np.cos(np.pi * np.arange(len(wide))) * wide / 2  # the voice, mirrored into 4 to 8 kHz
    soundfile.write(tmp_path / "wide.wav", wide + treble, 16000, "FLOAT")
    (stream,) = SystemFolder(verifier.folder, store.read_record(verifier.folder)).streams["neural"].values()
    vectors = [
        stream.describe(Sample([CaseFiles(file.stem, file)])).vectors.matrix[0]
        for file in (same, tmp_path / "wide.wav")
    ]
    assert np.linalg.norm(vectors[1] - vectors[0]) < 0.05 * np.linalg.norm(vectors[0])
    soundfile.write(tmp_path / "crushed.wav", 0.5 * np.sign(samples) * (np.abs(samples) > 0.05), rate)
    with pytest.raises(InputError, match="Declining"):
        verifier.verify("someone", tmp_path / "crushed.wav")

    (packed,) = verifier.folder.glob("stages/*/model.onnx")
    assert store.file_hash(packed) == sha256
    network(packed, seed=1)
    assert "Error" in refused("verify", verifier.folder, "someone", same)
