"""Compare `score_events` with sed_eval: counts, the cause of each difference, and CPU time.

    python benchmarks/event_speed.py SED_FOLDER --peer PYTHON [--record F.json]

PYTHON is an interpreter with sed_eval 0.2.1 and setuptools below 80. The peer is given its best case: events grouped
by clip in one pass, not by its own slow filter. It is also run on times scaled to whole microseconds, where floats are
exact; a difference that vanishes there is the peer's rounding.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

PAIRS = {
    "office high": ("sed_eval/office_snr0_high_v2.txt", "sed_eval/office_snr0_high_v2_detected.txt"),
    "office med": ("sed_eval/office_snr0_med_v2.txt", "sed_eval/office_snr0_med_v2_detected.txt"),
    "audioset": ("sed_eval/audioset1.txt", "sed_eval/audioset1_detected.txt"),
    "street": ("sed_eval/street_fold1_reference.txt", "sed_eval/street_fold1_detected.txt"),
    **{
        f"desed {name}": ("desed_validation/reference.tsv", f"desed_validation/baseline_{name}.tsv")
        for name in ("default_threshold", "threshold_0.11", "threshold_0.89")
    },
}
SETTINGS = {"default": (1.0, 0.2, 0.5), "fine": (0.1, 0.2, 0.2)}  # segment, collar, offset share
HEADLINE = "desed default_threshold, default"


def peer_counts(paths, settings, scale=None):
    """Hits, reference size and estimate size by kind and class, and the seconds spent reading and scoring."""
    import sed_eval

    def scaled(seconds):
        return float(round(seconds * scale)) if scale else seconds

    start = time.process_time()
    sides = [defaultdict(list), defaultdict(list)]
    for side, path in zip(sides, paths, strict=True):
        for event in sed_eval.io.load_event_list(str(path)):
            if event.get("event_label"):
                times = {name: scaled(event[name]) for name in ("onset", "offset")}
                side[event.get("filename")].append({"event_label": event["event_label"], **times})
    read = time.process_time()
    labels = sorted({event["event_label"] for side in sides for events in side.values() for event in events})
    segments = sed_eval.sound_event.SegmentBasedMetrics(labels, time_resolution=scaled(settings[0]))
    events = sed_eval.sound_event.EventBasedMetrics(
        labels, t_collar=scaled(settings[1]), percentage_of_length=settings[2]
    )
    for clip in {**sides[0], **sides[1]}:
        for metric in (segments, events):
            metric.evaluate(sides[0][clip], sides[1][clip])
    counts = {
        f"{kind} {label}": [int(own[name]) for name in ("Ntp", "Nref", "Nsys")]
        for kind, metric in (("segment", segments), ("event", events))
        for label, own in metric.class_wise.items()
    }
    return counts, read - start, time.process_time() - read


def peer_with_filter(paths, settings):
    """CPU seconds of sed_eval used through its own containers: it reads both files and filters them for each clip."""
    import sed_eval

    start = time.process_time()
    reference, estimate = (sed_eval.io.load_event_list(str(path)) for path in paths)
    labels = reference.unique_event_labels
    metrics = (
        sed_eval.sound_event.SegmentBasedMetrics(labels, time_resolution=settings[0]),
        sed_eval.sound_event.EventBasedMetrics(labels, t_collar=settings[1], percentage_of_length=settings[2]),
    )
    for clip in reference.unique_files:
        # The peer crashes on the row of a clip without events.
        sides = [[row for row in side.filter(filename=clip) if row.event_label] for side in (reference, estimate)]
        for metric in metrics:
            metric.evaluate(*sides)
    return time.process_time() - start


def our_counts(paths, settings):
    from mixlab.cards.event_tables import score_events
    from mixlab.io.events import read_events

    start = time.process_time()
    tables = [read_events(path) for path in paths]
    read = time.process_time()
    scores = score_events(*tables, segment_seconds=settings[0], collar=settings[1], offset_share=settings[2])
    done = time.process_time()
    sums = scores[scores["label"] != ""].groupby(["metric", "label"], observed=True)[["numerator", "denominator"]].sum()
    counts = {
        f"{kind} {label}": [
            *map(int, sums.loc[f"{kind}_recall", label]),
            int(sums.loc[f"{kind}_precision", label].iloc[1]),
        ]
        for kind in ("segment", "event")
        for label in sums.index.unique("label")
    }
    return counts, read - start, done - read


def f1(counts, kind):
    hits, reference, estimate = map(
        sum, zip(*(own for key, own in counts.items() if key.startswith(kind)), strict=True)
    )
    return 2 * hits / (reference + estimate)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", help="without it, this process is the peer")
    parser.add_argument("--record", type=Path, help="write the peer's counts, for the tests")
    options = parser.parse_args()
    cases = {
        f"{name}, {setting}": ([options.folder / file for file in files], SETTINGS[setting])
        for name, files in PAIRS.items()
        for setting in SETTINGS
    }
    if not options.peer:
        runs = {name: (peer_counts(*case), peer_counts(*case, 1e6)[0]) for name, case in cases.items()}
        print(json.dumps([runs, peer_with_filter(*cases[HEADLINE])]))
        sys.exit()
    peer, filtering = json.loads(subprocess.check_output([options.peer, "-W", "ignore", __file__, options.folder]))
    totals = defaultdict(list)
    for name, ((theirs, reading, scoring), exact) in peer.items():
        ours, own_reading, own_scoring = sorted((our_counts(*cases[name]) for _ in range(5)), key=lambda run: run[2])[2]
        scores = "; ".join(
            f"{kind} F1 {f1(ours, kind):.4f} (peer {f1(theirs, kind):.4f})" for kind in ("segment", "event")
        )
        differing = [sum(ours[key] != counts[key] for key in counts) for counts in (theirs, exact)]
        print(f"{name}: {scores}; {differing[0]} of {len(ours)} class counts differ, {differing[1]} on exact times")
        print(
            f"  scoring {own_scoring:.4f} s against {scoring:.3f} s, {scoring / own_scoring:.0f}x; with reading "
            f"{own_reading + own_scoring:.4f} s against {reading + scoring:.3f} s, "
            f"{(reading + scoring) / (own_reading + own_scoring):.0f}x"
        )
        totals[name.rpartition(", ")[2]].append((own_scoring, scoring, own_reading + own_scoring, reading + scoring))
        if name == HEADLINE:
            print(f"  the peer with its own filter: {filtering:.1f} s, {filtering / (own_reading + own_scoring):.0f}x")
    for setting, times in totals.items():
        own, other, own_whole, whole = map(sum, zip(*times, strict=True))
        print(f"all pairs, {setting}: scoring {other / own:.0f}x, with reading {whole / own_whole:.0f}x")
    if options.record:
        rows = (f'"{name}": {json.dumps({"floats": run[0], "exact": exact})}' for name, (run, exact) in peer.items())
        options.record.write_text("{\n" + ",\n".join(rows) + "\n}\n")
