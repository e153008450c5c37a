"""The flags that ``score`` and ``diagnose`` share."""

import argparse
from typing import TYPE_CHECKING, Any

from mixlab.cli.options import KEY_HELP, add_bootstrap_arguments
from mixlab.models.backends import BACKENDS

if TYPE_CHECKING:
    from mixlab.cards.judging import Judge


def add_card_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the dataset, reading, judge and interval flags."""
    add = parser.add_argument
    add("--dataset", required=True, help="JSON Lines, JSON or Parquet file, saved Hugging Face dataset, or hub id")
    add("--split", default="final_4884", help="split of a saved or hub dataset (default final_4884)")
    add(
        "--reading",
        choices=("official", "tolerant"),
        default="official",
        help="how answers are read (default official)",
    )
    add = parser.add_argument_group("judge").add_argument
    add(
        "--judge-backend",
        choices=("entailment", "embedding", *BACKENDS, "replay", "exact"),
        help="default entailment; with a --judge model vllm, with --base-url openai, with --verdicts replay",
    )
    add("--judge", metavar="NAME", help="a back end (such as exact), a model, or both (such as openai:gpt-6-luna)")
    add("--prompts", choices=("mixlab", "official"), default="mixlab", help="official needs the authors' package")
    add("--verdicts", metavar="FILE", help="recorded verdicts to replay")
    add("--export-verdicts", metavar="FILE", help="write this run's verdicts, for --verdicts")
    add("--base-url", metavar="URL", help="an OpenAI-compatible server (default OpenAI's own)")
    add("--api-key-env", metavar="NAME", help=KEY_HELP)
    add("--workers", type=int, default=8, metavar="N", help="requests in flight (default 8)")
    add("--store", metavar="FILE", help="where the judge's replies are kept (default: in the cache folder)")
    add("--judge-attempts", type=int, default=2, metavar="N", help="tries for each verdict (default 2)")
    add("--judge-max-tokens", type=int, default=512, metavar="N", help="limit of a first reply (default 512)")
    add("--max-judge-failures", type=float, default=0.05, metavar="SHARE", help="stop above this (default 0.05)")
    add_bootstrap_arguments(parser)


def judge_from(arguments: argparse.Namespace, **changed: Any) -> "Judge":
    """The judge that the flags ask for, with some flags `changed`."""
    from mixlab.cards.judges.choice import load_judge

    arguments = argparse.Namespace(**vars(arguments) | changed)
    return load_judge(
        arguments.judge_backend,
        arguments.judge,
        verdicts=arguments.verdicts,
        prompts=arguments.prompts,
        base_url=arguments.base_url,
        api_key_env=arguments.api_key_env,
        workers=arguments.workers,
        store=arguments.store,
        attempts=arguments.judge_attempts,
        max_tokens=arguments.judge_max_tokens,
        max_failure_rate=arguments.max_judge_failures,
    )
