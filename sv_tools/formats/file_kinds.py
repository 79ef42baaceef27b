"""What a file holds, by its name, and which files belong to one recording."""

from pathlib import Path

AUDIO_SUFFIXES = frozenset(
    """.3g2 .3ga .3gp .3gpp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .awb .caf .dss .dts .eac3 .flac
    .flv .g722 .gsm .m2ts .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mpga .mts .nist .oga .ogg
    .ogv .opus .qcp .ra .rf64 .rm .shn .snd .sph .spx .ts .tta .voc .w64 .wav .wave .weba .webm .wma .wmv .wv
    .wv1 .wv2""".split()
)
TRANSCRIPT_SUFFIXES = frozenset(
    ".cha .ctm .docx .eaf .json .lab .mlf .rec .sbv .srt .stm .textgrid .trs .tsv .txt .vtt".split()
)
MARKS_SUFFIXES = frozenset({".rttm"})
VECTOR_SUFFIXES = frozenset({".ark", ".scp", ".npz"})
# Documents that may hold a transcript, in forms that are not read.
UNREAD_SUFFIXES = frozenset(
    ".ass .csv .doc .htm .html .md .odt .pages .pdf .rtf .ssa .ttml .xls .xlsx .xml".split()
)


def kind_of(path: Path) -> str | None:
    """`audio`, `transcript`, `marks` or `embedding`. A file with an unknown ending is tried as audio."""
    suffix = path.suffix.lower()
    for kind, suffixes in [
        ("audio", AUDIO_SUFFIXES),
        ("transcript", TRANSCRIPT_SUFFIXES),
        ("marks", MARKS_SUFFIXES),
        ("embedding", VECTOR_SUFFIXES),
    ]:
        if suffix in suffixes:
            return kind
    from sv_tools.formats.audio import holds_audio

    return "audio" if suffix not in UNREAD_SUFFIXES and holds_audio(path) else None


def recording_name(path: Path) -> str:
    """`day1`, for `day1.wav`, `day1.rttm` and `day1.wav.txt` alike."""
    stem = Path(path.stem)
    is_doubled = stem.suffix.lower() in AUDIO_SUFFIXES and path.suffix.lower() not in AUDIO_SUFFIXES
    return stem.stem if is_doubled else path.stem


def named_recording(name: str) -> str:
    """`day1`, for the `day1`, `day1.wav` or `audio/day1.wav` that a line of an RTTM or CTM file may give."""
    path = Path(name)
    return path.stem if path.suffix.lower() in AUDIO_SUFFIXES else path.name
