import pandas as pd
import pytest

from mixlab.cards.dataset import load_scenes
from mixlab.cli.main import main
from mixlab.io.errors import InputError
from mixlab.scenes.validating import export_cards, import_cards
from tests.scenes.making import quick_build, read_rows, write_events


@pytest.fixture(scope="module")
def built(tmp_path_factory, library):
    folder = tmp_path_factory.mktemp("validated")
    files = write_events(folder, {"a": [("Speech", 0, 3), ("Music", 0, 10), ("Bark", 4, 6)]})
    quick_build(folder / "out", 2, recordings=library, **files)
    return folder / "out"


@pytest.mark.parametrize("name", ["cards.csv", "cards.xlsx"])
def test_checked_but_unchanged_cards_come_back_as_they_were(built, tmp_path, name):
    export_cards(built, tmp_path / name)
    if name.endswith("csv"):
        table = pd.read_csv(tmp_path / name, keep_default_na=False).assign(checked="Yes")
        table.to_csv(tmp_path / name, sep=";", encoding="utf-16", index=False)
    else:
        pd.read_excel(tmp_path / name, keep_default_na=False).assign(checked=True).to_excel(
            tmp_path / name, index=False
        )
    assert import_cards(built, tmp_path / name, tmp_path / "v.jsonl")["corrected"].sum() == 0
    rows = read_rows(tmp_path / "v.jsonl")
    assert [row["cards"] for row in rows] == [row["cards"] for row in read_rows(built / "dataset.jsonl")]
    assert (tmp_path / rows[0]["audio"]).is_file() and (tmp_path / rows[0]["sources"][0]["stem"]).is_file()


def test_corrections_become_the_references(built, tmp_path):
    table = export_cards(built, tmp_path / "cards.csv")
    table.loc[0, ["median_f0_hz", "emotion", "short_caption"]] = ["220,5", "Calm", ""]
    table.loc[1, ["loudness", "tempo", "instruments"]] = ["extremely_quiet", "No tempo", "bass; Piano"]
    table.to_csv(tmp_path / "cards.csv", index=False)
    command = ["validate", "--benchmark", str(built), "--corrections", str(tmp_path / "cards.csv")]
    assert main([*command, "--out", str(tmp_path / "v.jsonl")]) == 0
    (row,), (before,) = read_rows(tmp_path / "v.jsonl"), read_rows(tmp_path / "v_original.jsonl")
    speech, music = row["cards"]["speech"], row["cards"]["music"]
    assert (speech["median_f0_hz"]["hz"], speech["emotion"], speech["short_caption"]) == (220.5, ["calm"], None)
    assert (music["loudness"]["index"], music["tempo"]["no_tempo"], music["instruments"]) == (
        0,
        True,
        ["bass", "piano"],
    )
    assert (row["origins"]["music"]["tempo"], row["origins"]["music"]["genre"]) == ("corrected", "metadata")
    assert before["cards"] == {**read_rows(built / "dataset.jsonl")[0]["cards"], "sfx": []}
    (scene,), _ = load_scenes(tmp_path / "v.jsonl")
    assert (len(scene.events), len(scene.cards)) == (3, 2)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"mood": "spooky"}, "mood has no value 'spooky'"),
        ({"emotion": "calm"}, "a music card has no emotion"),
        ({"checked": "maybe"}, "must be yes, no or empty"),
        ({"checked": "no", "mood": "power"}, "marked as not checked"),
        ({"eid": "other"}, "has no source"),
        ({"source": "Speech"}, "already on line 2"),
    ],
)
def test_a_bad_correction_is_named_by_its_line(built, tmp_path, cells, cause):
    table = export_cards(built, tmp_path / "cards.csv")
    table.loc[1, list(cells)] = list(cells.values())
    table.to_csv(tmp_path / "cards.csv", index=False)
    with pytest.raises(InputError, match=f"cards.csv, line 3: .*{cause}"):
        import_cards(built, tmp_path / "cards.csv", tmp_path / "v.jsonl")


def test_nothing_is_overwritten_and_an_untouched_sheet_is_refused(built, tmp_path):
    assert export_cards(built, tmp_path / "cards.csv", scenes=1)["eid"].nunique() == 1
    with pytest.raises(InputError, match="already exists"):
        export_cards(built, tmp_path / "cards.csv")
    with pytest.raises(InputError, match="would destroy"):
        import_cards(built, tmp_path / "cards.csv", built / "dataset.jsonl")
    with pytest.raises(InputError, match="no card is marked"):
        import_cards(built, tmp_path / "cards.csv", tmp_path / "v.jsonl")
