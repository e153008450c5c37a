"""The benchmarks of open answers that mixlab knows, one record each. To add one, add its record here."""

from dataclasses import dataclass

from mixlab.io.downloads import Source


@dataclass(frozen=True, kw_only=True)
class Record:
    """All that mixlab knows of one benchmark."""

    name: str
    title: str
    size: int | None  # items
    task: str  # a row of `tasks.TASKS`
    metric: str = ""  # by default the task's
    origin: Source
    checked: str  # on which real files, or that the record was written from a description
    media: str  # where its audio lies, for a person to read
    reply_files: str = "*"  # the names of its files in a folder that holds the replies to other tasks too


def _cmi(task: str, title: str, size: int, folder: str, file: str) -> Record:
    url = f"https://raw.githubusercontent.com/nicolaus625/CMI-bench/4c15f41/data/{folder}/"
    return Record(
        name=f"cmi/{task}",
        title=f"CMI-Bench, {title}",
        size=size,
        task=task,
        origin=Source(url, "4c15f41", {f"CMI_{file}.jsonl": None}, "CC BY 4.0", "Y. Ma et al.", "a few MB"),
        checked="checked on real replies",
        media="Get the test audio by hand, from the hub set nicolaus625/CMI-bench.",
        reply_files=f"*_{file}.*",
    )


_RECORDS = (
    _cmi("key", "key of GiantSteps", 2406, "GS-key", "GS_key"),
    _cmi("beats", "beats of GTZAN", 290, "Beat-Transformer", "gtzan_beat"),
)
RECORDS = {record.name: record for record in _RECORDS}
