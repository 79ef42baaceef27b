import json

import numpy as np
from helpers import ROOT, rows, shell, sv, text_corpus, write


def test_an_informed_attacker_sees_through_what_an_ignorant_one_cannot(tmp_path):
    original, rng = text_corpus(tmp_path / "original", 24, 6), np.random.default_rng(0)
    write(
        original,
        text=[" ".join(row) + " w119" * 20 * row[0].startswith("s05") for row in rows(original / "text")],
    )
    # A simulated anonymiser, which pads every side with the habits of one of four decoys.
    decoys = [[f"w{n}" for n in rng.integers(20, 110, 25)] * 8 for _ in range(4)]
    text = [" ".join(row + decoys[rng.integers(4)]) for row in rows(original / "text")]
    anonymised = write(
        tmp_path / "anonymised", text=text, utt2spk=[f"{line.split()[0]} someone" for line in text]
    )
    shell(
        ROOT / "recipes/audit/run.sh",
        "--original",
        original,
        "--anonymised",
        anonymised,
        "--exp",
        tmp_path,
        "--systems=word",
        "--sizes=2",
    )
    ignorant, informed = (
        json.loads((tmp_path / name / "results.json").read_text())["word"]["eer"]
        for name in ("ignorant", "informed")
    )
    assert 10 < informed < ignorant - 1.5 < 20  # 15.6 and 18.2 when measured
    assert rows(tmp_path / "informed/protocol/trials") == rows(tmp_path / "protocol/trials")
    assert all(
        side.startswith("original-")
        for _, *sides in rows(tmp_path / "informed/protocol/enroll")
        for side in sides
    )
    found = json.loads(
        sv("rank-speakers", "--json", "--top=1,8", "--speakers=24", tmp_path / "informed", "word")
    )
    assert (
        found["top"]["1"]["rate"] > 2 * found["top"]["1"]["chance"] == 25 and found["top"]["8"]["rate"] == 100
    )
    assert any("w119" in term for own in found["exposed"] if own["speaker"] == "s05" for term in own["terms"])
