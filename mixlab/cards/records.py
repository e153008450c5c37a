"""The benchmarks of scenes that mixlab knows."""

from mixlab.catalog.record import Record, sources_of

_MIXCARDBENCH = Record(
    name="mixcardbench",
    title="MixCardBench",
    size=4884,
    origin=None,
    checked="origin not checked; 72 real cards and the official scorer",
    media="Its data is not public yet; ask its authors (github.com/Sound-Captioning-for-Accessibility/mixcardbench), "
    "or make scenes of your own with mixlab build.",
    metric="segment_f1",
    official_note="It is the default.",
)
RECORDS = {_MIXCARDBENCH.name: _MIXCARDBENCH}
SOURCES = sources_of(RECORDS.values())
