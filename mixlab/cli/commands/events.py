"""Segment and event F1 for DCASE-style tables of sound events."""

import argparse
from functools import partial

from mixlab.cli.options import add_bootstrap_arguments, bootstrap_from
from mixlab.io.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--reference", required=True, metavar="F", help="filename, onset, offset and event_label")
    add("--estimates", required=True, nargs="+", metavar="F", help="one such table for each system")
    add("--out", required=True, metavar="R.json", help="the result")
    add("--segment", type=float, default=1.0, metavar="SECONDS", help="default 1")
    add("--collar", type=float, default=0.2, metavar="SECONDS", help="default 0.2")
    add("--offset-share", type=float, default=0.5, metavar="SHARE", help="of an event's length; default 0.5, DCASE 0.2")
    add("--onsets-only", action="store_true", help="match events whatever their offsets")
    add("--merge-overlaps", action="store_true", help="join overlapping events of one class first")
    add("--no-unit-check", action="store_true", help="take times as seconds even if they look like milliseconds")
    add_bootstrap_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    import pandas as pd

    from mixlab.cards.deaf_events import deaf_systems
    from mixlab.cards.event_tables import read_estimates, score_events
    from mixlab.cli.score_output import write_result
    from mixlab.io.events import read_events

    check_outputs([arguments.out], [arguments.reference, *arguments.estimates])
    bootstrap, reference, paths = bootstrap_from(arguments), read_events(arguments.reference), arguments.estimates
    settings = {"segment_seconds": arguments.segment, "collar": arguments.collar}
    settings |= {"offset_share": None if arguments.onsets_only else arguments.offset_share}
    settings |= {"merge_overlaps": arguments.merge_overlaps}
    systems = read_estimates(paths)
    score = partial(score_events, reference, check_units=not arguments.no_unit_check)
    scores = pd.concat([score(events, system=name, **settings) for name, events in systems.items()])
    rule = "an offset may be off by the collar or by offset_share of the reference event's length, whichever is more"
    about = {"reference": arguments.reference, "offset_rule": "none" if arguments.onsets_only else rule}
    candidates = deaf_systems(
        reference, partial(score_events, reference, check_units=False, **settings), seed=bootstrap.seed
    )
    write_result(arguments.out, scores, candidates, settings | about, bootstrap)
