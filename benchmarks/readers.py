"""CPU time and memory of the audio and transcript readers, on one hour and on ten hours of speech.

usage: python benchmarks/readers.py SPEECH WORK [--hours 1,10] [--only PATTERN]

SPEECH is a recording, of which a minute is encoded and then repeated. Needs the `ffmpeg` program, which also
decodes each file to the same 16 kHz samples for comparison. Transcripts are made up: two speakers, and 10,800
words an hour. Each reading has a process of its own, and its time includes importing the reader's library.
"""

import argparse
import random
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

# File name, and how ffmpeg encodes it.
AUDIO = {
    "aac.m4a": "-ar 44100 -c:a aac -b:a 64k",
    "mp3.mp3": "-ar 44100 -c:a libmp3lame -q:a 6",
    "opus.webm": "-ar 48000 -c:a libopus -b:a 24k",
    "vorbis.ogg": "-ar 16000 -c:a libvorbis",
    "wma.wma": "-ar 16000 -c:a wmav2 -b:a 32k",
    "flac.mka": "-ar 16000 -c:a flac -sample_fmt s16",
    "gsm.gsm": "-ar 8000 -c:a libgsm",
}
_TURN_SECONDS = 4


def read_once(path: Path) -> None:
    from sv_tools.formats import audio, case_files, file_kinds, labels  # noqa: F401

    started = time.process_time()
    if file_kinds.kind_of(path) == "audio":
        with audio.stream_audio(audio.Source(path.name, str(path)), 16000) as (blocks, _, _):
            amount = f"{sum(map(len, blocks)) / 16000 / 3600:.2f} h"
    elif path.suffix == ".rttm":
        from sv_tools.formats.conversation import Conversation
        from sv_tools.formats.transcript_files import read_transcript

        amount = f"{len(Conversation(marks=path, marked=read_transcript(path)).spans_of('Anna'))} turns"
    else:
        amount = f"{case_files.CaseFiles.of([path], who='Anna').rows.height} words"
    seconds = time.process_time() - started
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    print(f"{seconds:.2f},{int(peak) // 1024},{amount}")


def measured(path: Path) -> list[str]:
    command = [sys.executable, __file__, "--read", str(path)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip().split(",")


def ffmpeg(*words: object) -> float:
    """Run it, and return its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(["ffmpeg", "-v", "fatal", "-nostdin", "-y", *map(str, words)], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_audio(speech: Path, work: Path, name: str, hours: int) -> None:
    minute, long = work / f"minute-{name}", work / name
    ffmpeg("-stream_loop", -1, "-i", speech, "-t", 60, "-ac", 1, *AUDIO[name].split(), minute)
    if name.endswith(".gsm"):
        long.write_bytes(minute.read_bytes() * 60 * hours)
    else:
        ffmpeg("-stream_loop", 60 * hours - 1, "-i", minute, "-c", "copy", long)
    seconds, megabytes, amount = measured(long)
    theirs = ffmpeg("-i", long, "-ar", 16000, "-f", "f32le", "/dev/null")
    print(
        f"{name:14} {amount:>13} {seconds:>7} s {megabytes:>5} MB   ffmpeg {theirs:.2f} s, "
        f"ratio {float(seconds) / theirs:.2f}"
    )
    long.unlink()


def time_transcripts(work: Path, hours: int, only: str) -> None:
    sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
    from transcripts import SUFFIXES, write_transcript

    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("abcdefghiklmnoprstu", k=rng.randint(2, 8))) for _ in range(3000)]
    turns = [
        (
            ("Anna", "Tom")[start // _TURN_SECONDS % 2],
            start,
            start + _TURN_SECONDS,
            " ".join(rng.choices(vocabulary, k=12)),
        )
        for start in range(0, 3600 * hours, _TURN_SECONDS)
    ]
    for name in (f"talk{suffix}" for suffix in [*SUFFIXES, ".rttm"]):
        if re.search(only, name):
            seconds, megabytes, amount = measured(write_transcript(work / name, turns))
            print(f"{name:14} {amount:>13} {seconds:>7} s {megabytes:>5} MB")


def main() -> None:
    if sys.argv[1:2] == ["--read"]:
        read_once(Path(sys.argv[2]))
        return
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("speech", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--hours", default="1,10")
    parser.add_argument("--only", default="", help="a pattern of the file names to time")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for hours in map(int, options.hours.split(",")):
        for name in AUDIO:
            if re.search(options.only, name):
                time_audio(options.speech, options.work, name, hours)
        time_transcripts(options.work, hours, options.only)


if __name__ == "__main__":
    main()
