"""What people call a table's columns. Each column lists its names, the likeliest first."""

_SPEAKER = "speaker spk talker"
_MODEL = "model enrol enroll enrolment enrollment speaker spk"
_LABEL = "targettype target_type trial_status label key is_target type target"
_OF_SPEECH = {
    "speaker": _SPEAKER,
    "gender": "gender sex",
    "start": "start begin start_time",
    "end": "end stop end_time",
    "duration": "duration dur",
}

# The tables of a data directory or a protocol.
TABLE_COLUMNS = _OF_SPEECH | {
    "utterance": "utterance utt segment side id recording file filename",
    "side": "sides segment side utterance utt recording id file filename",
    "recording": "recording reco utterance utt id file filename wav audio",
    "token": "token word phone",
    "text": "text transcript transcription words sentence",
    "source": "path wav audio command file filename",
    "model": _MODEL,
    "phones": "phones pronunciation",
}
TRIAL_COLUMNS = {
    "model": f"{_MODEL} reference image",
    "side": "segment test test_segment probe utterance utt recording file side",
    "target": _LABEL,
    "score": "score llr scores log_lr log10_lr similarity cosine",
}
MANIFEST_COLUMNS = _OF_SPEECH | {
    "speaker": f"{_SPEAKER} client",
    "start": f"{_OF_SPEECH['start']} offset onset",
    "duration": f"{_OF_SPEECH['duration']} length",
    "audio": (
        "audio wav recording file filename path filepath audio_file audio_path audio_filepath file_name "
        "file_path wav_path wav_file"
    ),
    "text": "text sentence words wrd transcription",
    "transcript": "transcript transcript_file transcript_path text_file textgrid ctm",
    "marks": "rttm rttm_file rttm_path rttm_filepath",
    "who": "who tier",
    "session": "session conversation call",
    "channel": "channel",
    "topic": "topic",
    "id": "id utterance utt side",
}
# A row of a table that consists of these words alone is a header.
HEADER_WORDS = frozenset(
    " ".join(
        [
            *TABLE_COLUMNS.values(),
            _LABEL,
            "channel conf confidence conversation fold llr name score session term test topic trial",
        ]
    ).split()
) - {"id", "stop"}  # `id stop` may be a line of a transcript
