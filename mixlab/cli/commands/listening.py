"""Export a listening study for webMUSHRA, or analyse its ratings."""

import argparse
import os

from mixlab.cli.options import add_bootstrap_arguments, bootstrap_from
from mixlab.display.markup import format_score
from mixlab.io.errors import InputError
from mixlab.io.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    export = actions.add_parser("export", help="write a blinded, randomised, loudness-matched study and its key")
    export.set_defaults(action=_export)
    export.add_argument("conditions", nargs="+", metavar="[NAME=]FOLDER", help="a folder of audio for each condition")
    export.add_argument("--out", required=True, metavar="DIR", help="folder to write")
    export.add_argument("--reference", metavar="NAME", help="make a MUSHRA test against this condition")
    export.add_argument("--items", type=int, metavar="N", help="draw this many items (default: all)")
    export.add_argument("--question", help="the text on each page")
    export.add_argument("--labels", nargs="+", metavar="LABEL", help="the scale's steps, if there is no reference")
    export.add_argument("--lufs", type=float, default=-23.0, help="loudness of every clip (default -23)")
    export.add_argument("--name", default="study", help="the study's id in webMUSHRA (default study)")
    export.add_argument("--seed", type=int, default=0, help="seed of the draw and the codes (default 0)")

    analyse = actions.add_parser("analyse", aliases=["analyze"], help="screening, means, contrasts and agreement")
    analyse.set_defaults(action=_analyse)
    analyse.add_argument("ratings", metavar="RATINGS", help="a long or wide table, or webMUSHRA's results")
    analyse.add_argument("--out", metavar="R.json", help="write the result here")
    analyse.add_argument("--key", metavar="KEY.csv", help="the key of an exported study")
    analyse.add_argument("--column", action="append", default=[], metavar="ROLE=NAME", help="such as listener=who")
    analyse.add_argument("--ignore", action="append", default=[], metavar="COLUMN", help="a column to leave out")
    analyse.add_argument("--drop-item", action="append", default=[], metavar="ITEM", help="such as a training trial")
    analyse.add_argument("--scale", nargs=2, type=float, default=(-100, 100), metavar=("LOW", "HIGH"), help="its ends")
    analyse.add_argument("--labels", nargs="+", default=[], metavar="WORD", help="for ratings in words, lowest first")
    analyse.add_argument("--hidden-reference", metavar="NAME", help="its condition, if not named reference")
    analyse.add_argument("--mid-anchor", metavar="NAME", help="its condition, if not named anchor70")
    analyse.add_argument("--min-correlation", type=float, metavar="R", help="exclude listeners who agree less")
    analyse.add_argument("--no-screening", action="store_true", help="keep every listener")
    analyse.add_argument("--no-model", action="store_true", help="leave out the mixed model and its contrasts")
    add_bootstrap_arguments(analyse)


def run(arguments: argparse.Namespace) -> None:
    arguments.action(arguments)


def _export(arguments: argparse.Namespace) -> None:
    from mixlab.listening.webmushra import export_listening_study

    conditions = {}
    for text in arguments.conditions:
        is_named = "=" in text and not os.path.isdir(text)
        name, folder = text.split("=", 1) if is_named else (os.path.basename(os.path.abspath(text)), text)
        if name in conditions:
            raise InputError(f"two conditions are named {name!r}; name them as NAME=FOLDER")
        conditions[name] = folder
    options = {name: getattr(arguments, name) for name in ("reference", "question", "labels", "lufs", "name", "seed")}
    given = {name: value for name, value in options.items() if value is not None}
    key = export_listening_study(conditions, arguments.out, n_items=arguments.items, **given)
    print(f"{key['file'].count()} clips on {key['trial'].nunique()} pages, at {key['lufs'].max():g} LUFS")
    print(f"Copy {os.path.join(arguments.out, 'configs')} into webMUSHRA and open ?config={arguments.name}.yaml")
    print(f"Keep {os.path.join(arguments.out, 'key.csv')} away from the server; the analysis needs it (--key)")


def _analyse(arguments: argparse.Namespace) -> None:
    from mixlab.io.files import write_json
    from mixlab.listening.analysis import analyse_ratings
    from mixlab.listening.ratings import read_ratings

    check_outputs([arguments.out], [arguments.ratings, arguments.key])
    if not all("=" in text for text in arguments.column):
        raise InputError("--column takes ROLE=NAME, such as listener=who")
    columns = dict(text.split("=", 1) for text in arguments.column)
    ratings = read_ratings(
        arguments.ratings,
        key=arguments.key,
        columns=columns,
        ignore=arguments.ignore,
        scale=arguments.scale,
        labels=arguments.labels,
    )
    if unknown := set(arguments.drop_item) - set(ratings["item"]):
        raise InputError(f"has no item {min(unknown)!r} to drop", arguments.ratings)
    study = analyse_ratings(
        ratings[~ratings["item"].isin(arguments.drop_item)],
        screen=not arguments.no_screening,
        hidden_reference=arguments.hidden_reference,
        mid_anchor=arguments.mid_anchor,
        min_correlation=arguments.min_correlation,
        mixed_model=not arguments.no_model,
        bootstrap=bootstrap_from(arguments),
    )
    print(
        f"{len(study.ratings):,} ratings by {(~study.screening['excluded']).sum()} of {len(study.screening)} listeners"
    )
    for row in study.screening[study.screening["reason"] != ""].itertuples():
        print(f"  {'excluded' if row.excluded else 'kept'} {row.listener}: {row.reason}")
    width = study.means["condition"].str.len().max()
    for row in study.means.sort_values("mean", ascending=False, kind="stable").itertuples():
        print(f"{row.condition:<{width}}  {format_score(row.mean, row.low, row.high)}")
    for row in study.reliability[study.reliability["level"] == "interval"].itertuples():
        print(f"Krippendorff's alpha, {row.conditions}: {format_score(row.alpha, row.low, row.high)}")
    if len(study.contrasts):
        print(f"{(study.contrasts['p_holm'] < 0.05).sum()} of {len(study.contrasts)} pairs differ at Holm p < 0.05")
    if arguments.out:
        write_json(arguments.out, study.to_dict())
