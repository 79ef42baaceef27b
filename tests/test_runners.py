from helpers import refused, sv


def test_local_runner_follows_kaldis_convention(tmp_path):
    sv(
        "run-local",
        "--mem",
        "1G",
        "--max-jobs-run=1",
        "--num-threads",
        "3",
        "JOB=1:2",
        tmp_path / "a.JOB.log",
        "printenv",
        "OMP_NUM_THREADS",
        "|",
        "sed",
        "s/$/ in JOB/",
    )
    assert (tmp_path / "a.2.log").read_text() == "3 in 2\n# Ended (code 0)\n"
    assert "1 of 3 jobs failed, first job 2" in refused(
        "run-local", "JOB=1:3", tmp_path / "b.JOB.log", "test", "JOB", "!=", "2"
    )
