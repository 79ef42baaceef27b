"""A data directory's utterances as entries, to be written out again under other names."""

from collections import defaultdict
from collections.abc import Callable, Collection

from sv_tools.corpora.entries import Entry
from sv_tools.formats.datadir import DataDir
from sv_tools.formats.tokens import read_label_rows


def entries_of(
    data: DataDir, labelled: DataDir, rename: Callable[[str], str], kept: Collection[str]
) -> list[Entry]:
    """Speakers and labels come from `labelled`, which has the same sides. `kept` names what is copied, of
    `wav.scp`, `words` and `words.ctm`."""
    labels = {name: labelled.labels(name) for name in labelled.label_names()}
    timed = defaultdict(list)
    if data.has("words.ctm"):
        rows = read_label_rows(data).sort("start", maintain_order=True)
        for utterance, start, duration, word in rows.select(
            "utterance", "start", "duration", "token"
        ).iter_rows():
            timed[utterance].append((start, duration, word))
    if data.has("text"):
        texts = dict(data.transcripts().select("utterance", "text").iter_rows())
    else:
        texts = {utterance: " ".join(word for *_, word in words) for utterance, words in timed.items()}
    entries, is_segmented = [], data.has("segments")
    for utterance, _, recording, start, end, side in data.utterances.iter_rows():
        side_labels = {label: values[side] for label, values in labels.items() if side in values}
        gender, call = side_labels.pop("gender", None), data.channels.get(recording)
        entries.append(
            Entry(
                utterance=rename(utterance),
                speaker=labelled.speakers[side],
                labels=side_labels,
                gender=gender,
                audio=data.audio[recording] if "wav.scp" in kept else None,
                call=call and (rename(call[0]), call[1]),
                segment=(rename(recording), start, end) if is_segmented else None,
                text=texts.get(utterance, "") if "words" in kept else None,
                words=timed[utterance] if "words.ctm" in kept else None,
            )
        )
    return entries
