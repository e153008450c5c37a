"""Measure FAD and KAD from a reference set to candidate sets."""

import argparse

from mixlab.display.markup import format_score
from mixlab.io.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", metavar="REFERENCE", help="a folder of audio, a .npy file or a folder of them")
    parser.add_argument("candidates", nargs="+", metavar="CANDIDATE", help="the same, for each set to measure")
    parser.add_argument("--out", metavar="R.json", help="write the result here")
    parser.add_argument("--per-clip", metavar="F.csv", help="write each candidate clip's outlier scores here")
    group = parser.add_argument_group("embedding audio")
    group.add_argument("--model", metavar="M", help="a CLAP, AST, Whisper or wav2vec2 id or folder (default: CLAP)")
    group.add_argument("--pooling", choices=("window", "clip", "frame"), default="window", help="default window")
    group.add_argument("--window", type=float, default=10.0, metavar="SECONDS", help="longest window (default 10)")
    group.add_argument("--batch-size", type=int, default=8, metavar="N", help="windows per pass (default 8)")
    group.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    group.add_argument("--skip-bad", action="store_true", help="leave out unreadable, empty and non-finite files")
    group.add_argument("--scheduler", metavar="ADDRESS", help="embed on this Dask cluster, which sees the same files")
    group = parser.add_argument_group("KAD")
    group.add_argument("--bandwidth", default="reference", help="reference (default), candidate (as kadtk) or a number")
    group.add_argument("--kernel", choices=("gaussian", "iq", "imq"), default="gaussian", help="default gaussian")
    # Each draw recomputes FAD, so the other commands' 10,000 resamples do not suit this one.
    group = parser.add_argument_group("95% intervals and tests")
    group.add_argument("--resamples", type=int, default=100, metavar="N", help="splits into halves (default 100)")
    group.add_argument("--permutations", type=int, default=199, metavar="N", help="default 199; 0 for no test")
    group.add_argument("--seed", type=int, default=0, help="seed of everything random (default 0)")


def run(arguments: argparse.Namespace) -> None:
    from mixlab.distances.embed_audio import DEFAULT_EMBEDDER
    from mixlab.distances.from_audio import audio_distances
    from mixlab.io.files import write_json
    from mixlab.io.tables import write_csv
    from mixlab.stats.bootstrap import Bootstrap

    check_outputs([arguments.out, arguments.per_clip], [arguments.reference, *arguments.candidates])
    result = audio_distances(
        arguments.reference,
        arguments.candidates,
        model=arguments.model or DEFAULT_EMBEDDER,
        bandwidth=_number_or_word(arguments.bandwidth),
        kernel=arguments.kernel,
        permutations=arguments.permutations,
        bootstrap=Bootstrap(resamples=arguments.resamples, seed=arguments.seed),
        pooling=arguments.pooling,
        window_seconds=arguments.window,
        batch_size=arguments.batch_size,
        device=arguments.device,
        skip_bad=arguments.skip_bad,
        scheduler=arguments.scheduler,
    )
    for row in result.table.to_dict("records"):
        print(f"{row['candidate']} ({row['n_clips']:,} clips)")
        for label, key in (("KAD", "kad"), ("FAD", "fad"), ("FAD at infinite size", "fad_infinity")):
            test = f"  p = {row[f'{key}_p']:.3g}" if row.get(f"{key}_p", 0) > 0 else ""
            print(f"  {label:<21}{format_score(row[key], row[f'{key}_low'], row[f'{key}_high'])}{test}")
        print(f"  {'KAD bandwidth':<21}{row['bandwidth']:.4g} ({result.settings['bandwidth_from']})")
    for pair in result.differences.dropna(subset="p").itertuples():
        difference = format_score(pair.difference, pair.low, pair.high)
        print(f"{pair.metric.upper()}, {pair.a} minus {pair.b}: {difference}  Holm p = {pair.p_holm:.3g}")
    if arguments.out:
        write_json(arguments.out, result.to_dict())
    if arguments.per_clip:
        write_csv(arguments.per_clip, result.clips)


def _number_or_word(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text
