"""`mixlab --help`, and the flags that all commands share."""

import pkgutil
import re

import pytest

from mixlab.cli import commands
from mixlab.cli.main import JOBS, build_parser


def parse(line):
    return vars(build_parser().parse_args(line.split()))


def test_help_lists_every_command_once_in_the_order_of_the_jobs():
    listed = re.findall(r"^    ([a-z]+)\b", build_parser().format_help(), re.MULTILINE)
    assert sorted(listed) == [entry.name for entry in pkgutil.iter_modules(commands.__path__)]
    assert listed == [name for names in JOBS.values() for name in names if name in listed]


@pytest.mark.parametrize(
    "released",
    [
        "score --dataset b --predictions r",
        "health --questions b --replies r",
        "events --reference b --estimates r",
        "psychometric --stimuli b --replies r",
        "probe --stimuli b --replies r --model m",
        "run --dataset b --model m",
        "audit --questions b --model m",
        "repair --questions b --model m --measure-with n",
        "questions --dataset b",
    ],
)
def test_the_common_flags_mean_what_the_released_ones_do(released):
    common = re.sub(r"--\w+ r\b", "--replies r", re.sub(r"--\w+ b\b", "--benchmark=b", released))
    assert parse(f"{common} --out o") == parse(f"{released} --out o")
