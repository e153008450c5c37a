"""Put scenes or questions to a model, with listening controls."""

import argparse
import json
import shlex
from typing import Any

from mixlab.cli.options import print_table
from mixlab.cli.question_options import columns_from
from mixlab.io.errors import InputError
from mixlab.models.backends import BACKENDS

_CONTROLS = {
    "no-audio": "the prompt alone",
    "silence": "silence of the same length",
    "noise": "white noise of the same length and level",
    "swap": "another item's audio",
    "rotated": "questions: every rotation of the options",
    "given-sources": "scenes: cards for the reference sources (Stage 2 alone)",
    "stem": "built scenes: those cards from each source's own stem",
    "battery": "the original and every control that suits the benchmark",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dataset", "--questions", required=True, metavar="D", help="scenes or questions: a file, folder or hub id")
    add("--out", metavar="P.jsonl", help="with several conditions, a control goes to P.CONDITION.jsonl")
    add("--split", help="the split of a folder or a hub data set")
    add("--columns", nargs="+", metavar="ROLE=NAME", help="for other layouts of questions, as for mixlab grade")
    add("--audio-root", metavar="DIR", help="the folder with the clips or images (default: the dataset's)")
    add("--limit", type=int, metavar="N", help="ask about the first N items only")
    add("--dry-run", action="store_true", help="check the files, and count requests and audio minutes")
    add("--store", metavar="FILE", help="where raw replies are appended (default: in the cache folder)")
    add = parser.add_argument_group("model").add_argument
    add("--backend", choices=(*BACKENDS, "listener"), help="openai with --base-url")
    add("--model", required=True, metavar="M", help="a served name, hub id, folder, file.py:function or train.jsonl")
    add("--system", metavar="NAME", help="its name in tables (default: the model's)")
    add("--revision", metavar="NAME", help="your name for this version of it; another one asks everything again")
    add("--transcriber", metavar="WHISPER", help="give the model this Whisper's transcript in place of the audio")
    add("--prompts", choices=("mixlab", "official"), default="mixlab", help="official needs the authors' package")
    add("--template", metavar="TEXT", help="the wording of a question, with {question} and {options}")
    add("--max-tokens", type=int, default=2048, metavar="N", help="the longest reply (default 2048)")
    add("--input-rate", type=int, metavar="HZ", help="the rate at which it hears, for warnings")
    add = parser.add_argument_group("openai back end").add_argument
    add("--base-url", nargs="+", action="extend", metavar="URL", help="one server or several (default OpenAI's own)")
    add("--api-key-env", default="OPENAI_API_KEY", metavar="NAME", help="variable with the key (default %(default)s)")
    add("--workers", type=int, metavar="N", help="requests in flight (default 8)")
    add("--timeout", type=float, default=120.0, metavar="S", help="seconds for one attempt (default 120)")
    add("--retries", type=int, default=3, metavar="N", help="further attempts on each server (default 3)")
    add("--extra-body", metavar="JSON", help='further request fields, such as {"reasoning_effort": "low"}')
    add = parser.add_argument_group("controls").add_argument
    add("--condition", nargs="+", action="extend", choices=("original", *_CONTROLS), metavar="C", help="or by flag:")
    for name, text in _CONTROLS.items():
        add(f"--{name}", dest="condition", action="append_const", const=name, help=text)
    add("--seed", type=int, default=0, help="seed of the noise, the swaps and the listener (default 0)")


def run(arguments: argparse.Namespace) -> None:
    from mixlab.evaluation import runner, systems

    def named(*names: str) -> dict[str, Any]:
        return {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}

    if not (arguments.out or arguments.dry_run):
        raise InputError("name the file to write with --out, or ask for a --dry-run")
    options = named("base_url", "api_key_env", "workers", "timeout", "retries", "transcriber", "input_rate", "revision")
    options |= named("seed")
    model = systems.load_model(arguments.model, arguments.backend, extra_body=_object(arguments.extra_body), **options)
    result = runner.run(
        arguments.dataset,
        model,
        arguments.out,
        conditions=arguments.condition or "original",
        columns=columns_from(arguments),
        **named("system", "split", "audio_root", "prompts", "template", "max_tokens", "limit", "seed", "store"),
        dry_run=arguments.dry_run,
    )
    table = result.summary.round(1)
    table = table.drop(columns=[name for name in ("not_asked",) if name in table and not table[name].any()])
    print_table([[name.replace("_", " ") for name in table], *table.itertuples(index=False)])
    if arguments.dry_run:
        print("Nothing was sent. Estimated requests are cards, guessed at one for each reference source.")
        return
    files = shlex.join(map(str, result.files.values()))
    print(f"Wrote {files}; raw replies are in {result.store}")
    if "original" in result.files and len(result.files) > 1:
        print(f"Did it listen? mixlab controls --dataset {shlex.quote(arguments.dataset)} --runs {files} --out DIR")


def _object(text: str | None) -> dict[str, Any] | None:
    try:
        value = {} if text is None else json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError('--extra-body takes a JSON object, such as {"reasoning_effort": "low"}')
    return value or None
