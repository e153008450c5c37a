import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from mixlab.cli.main import main
from mixlab.io.errors import InputError, MixlabWarning
from mixlab.sonic.curves import curve, fit_curve
from mixlab.sonic.perception import psychometric
from notebooks.papers.inputs import simulate_replies

pytestmark = pytest.mark.slow

LEVELS = 2.0 ** np.arange(-3, 3)


@given(st.floats(0.01, 100), st.floats(0.25, 4), st.floats(0, 0.2))
def test_the_curve_passes_75_percent_at_its_threshold(threshold, slope, lapse):
    assert curve(np.array([1e-40, threshold, 1e40]), threshold, slope, lapse) == pytest.approx([0.5, 0.75, 1 - lapse])


def test_the_grid_finds_scipys_maximum():
    n = np.full(6, 2_000)
    right = np.random.default_rng(0).binomial(n, curve(LEVELS, 0.6, 1.2, 0.05))
    best = optimize.minimize(
        lambda p: -stats.binom.logpmf(right, n, curve(LEVELS, *p)).sum(),
        [1, 1, 0.1],
        bounds=[(0.1, 4), (0.25, 4), (0.001, 0.2)],
    ).x
    fit = fit_curve(LEVELS, right, n)
    assert [fit["threshold"], fit["slope"], fit["lapse"]] == pytest.approx(best, rel=0.08, abs=0.01)
    assert fit["lapse_low"] <= 0.05 <= fit["lapse_high"] and fit["fit_p"] > 0.01


def test_the_threshold_of_a_noisy_observer_is_recovered():
    """The observer adds Gaussian noise and sometimes guesses; its trials are simulated one by one."""
    rng, n, guessing = np.random.default_rng(1), 60, 0.08
    truth = stats.norm.ppf((0.75 - guessing / 2) / (1 - guessing))
    fits = []
    for _ in range(40):
        heard = LEVELS[:, None] + rng.standard_normal((6, n)) > 0
        right = np.where(rng.random((6, n)) < guessing, rng.random((6, n)) < 0.5, heard).sum(axis=1)
        fits.append(fit_curve(LEVELS, right, np.full(6, n)))
    fits = pd.DataFrame(fits)
    assert fits["threshold"].median() == pytest.approx(truth, rel=0.12)
    assert ((fits["threshold_low"] <= truth) & (truth <= fits["threshold_high"])).mean() >= 0.85
    assert (fits["threshold_high"] / fits["threshold_low"]).median() < 3


def test_nothing_is_extrapolated_and_silence_is_no_guess(pitches):
    folder, items = pitches
    said = {"perfect": items["key"], "always A": "A", "mute": "I cannot hear the clip"}
    replies = pd.concat([items[["id"]].assign(system=name, reply=reply) for name, reply in said.items()])
    with pytest.warns(MixlabWarning, match="48 of 144 replies name no option"):
        table = psychometric(replies, folder).thresholds.query("task == 'comparison'").set_index("system")
    assert table["status"].to_dict() == {"perfect": "below range", "always A": "above range", "mute": "too few replies"}
    assert table["threshold"].isna().all()
    assert (table.loc["perfect", "low"], table.loc["always A", "high"], table.loc["mute", "n_unparsed"]) == (
        0,
        np.inf,
        24,
    )


def test_stimuli_without_a_sweep_are_refused(stimuli):
    with pytest.raises(InputError, match="--sweep"):
        psychometric(stimuli[1][["id"]].assign(reply="A"), stimuli[0])


def test_the_command(pitches, tmp_path, capsys):
    folder, items = pitches
    simulate_replies(items, {"$simulated_": 1.0}).to_csv(tmp_path / "replies.csv", index=False)
    words = ["--stimuli", str(folder), "--replies", str(tmp_path / "replies.csv"), "--out", str(tmp_path)]
    assert main(["psychometric", *words]) == 0
    levels = pd.read_csv(tmp_path / "sonicbench/levels.demo.csv")
    assert levels["difference"].tolist() == [1.5, 3, 6] * 2 and (levels["n"] == 8).all()
    assert "semitones" in capsys.readouterr().out and (tmp_path / "sonicbench/curves.demo.png").is_file()
