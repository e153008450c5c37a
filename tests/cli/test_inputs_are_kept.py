import pytest

from mixlab.cli.main import main


@pytest.mark.parametrize(
    "command",
    [
        "evaluate --benchmark q.csv --replies kept.jsonl --out r --export-verdicts kept.jsonl",
        "audit --questions kept.jsonl --model none --out kept.jsonl",
        "repair --questions kept.jsonl --pools p.json --measure-with ./m --out ./kept.jsonl",
        "distance a.npy kept.jsonl --out kept.jsonl",
        "listening analyse ratings.csv --key kept.jsonl --out kept.jsonl",
    ],
)
def test_an_output_never_replaces_an_input(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.jsonl").write_text("a week of work")
    assert main(command.split()) == 1
    assert "kept.jsonl: is named twice" in capsys.readouterr().err
    assert (tmp_path / "kept.jsonl").read_text() == "a week of work"
