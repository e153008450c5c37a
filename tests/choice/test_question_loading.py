import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixlab.choice.demo import demo_questions
from mixlab.choice.loading import load_questions, question_problems, write_questions
from mixlab.choice.records import media_paths
from mixlab.choice.table import sample_questions
from mixlab.io.cells import options_of
from mixlab.io.errors import InputError, MixlabWarning
from mixlab.io.files import write_json, write_jsonl

ODD = ["None", "NA", "1/2", "007"]


def load(tmp_path, rows, **options):
    write_jsonl(tmp_path / "q.jsonl", rows)
    return load_questions(tmp_path / "q.jsonl", **options)


def row(name, options, key):
    return {"id": name, "question": "Which?", "choices": options, "answer": key}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "json", "jsonl", "parquet"])
def test_any_format_loads_with_a_mapping_and_keeps_its_text(tmp_path, suffix):
    table = pd.DataFrame([["01", "How many?", *ODD, "007", "x.wav", "easy"]], columns=[*"utwxyzgfl"])
    path = tmp_path / f"q.{suffix}"
    {
        "csv": lambda: table.to_csv(path, index=False),
        "tsv": lambda: table.to_csv(path, index=False, sep="\t"),
        "xlsx": lambda: table.to_excel(path, index=False),
        "json": lambda: write_json(path, {"version": 2, "data": table.to_dict("records")}),
        "jsonl": lambda: write_jsonl(path, table.to_dict("records")),
        "parquet": lambda: table.to_parquet(path),
    }[suffix]()
    columns = {"id": "u", "question": "t", "options": [*"wxyz"], "answer": "g", "audio": "f", "categories": "l"}
    question = load_questions(path, columns=columns).iloc[0]
    assert question[["id", "options", "answer", "clip", "l"]].tolist() == ["01", tuple(ODD), 3, "x.wav", "easy"]
    with pytest.raises(InputError, match="no known benchmark"):
        load_questions(path)


@pytest.mark.parametrize(
    ("benchmark", "cells"),
    [
        (
            "musictheorybench",
            {"stem": "Q", "options": {"A": "no", "B": "yes", "C": None}, "answer": "B", "subject": "s"},
        ),
        ("wildscore", {"question": "Q", "final_options": '{"A": "no", "B": "yes"}', "truth_letter": "B", "image": "i"}),
        ("wildscore", {"question": "Q", "final_options": '["A. no", "B. yes"]', "truth_letter": "b"}),
        (
            "hummusqa",
            {
                "audio": {"path": "q7_12.mp3"},
                "question": "Q",
                "answer": "yes",
                "distractor_1": "a",
                "distractor_3": "b",
            },
        ),
    ],
)
def test_layouts_known_from_their_descriptions(tmp_path, benchmark, cells):
    question = load(tmp_path, [cells]).iloc[0]
    assert (question["benchmark"], question["options"][question["answer"]]) == (benchmark, "yes")


def test_faults_are_reported_by_id_and_nothing_is_dropped(tmp_path):
    winds = ["flute", "oboe", "horn"]
    rows = [row("a", winds, "cello"), row("b", winds, ""), row("c", ["harp", "harp", "tuba"], "harp")]
    with pytest.warns(MixlabWarning, match=r"in 1 question\(s\): [abc]") as caught:
        questions = load(tmp_path, [*rows, row("c", winds, "oboe")])
    assert len(caught) == 4 and questions["answer"].tolist() == [-1, -1, 0, 1]
    assert question_problems(questions)[["id", "problem"]].to_numpy().tolist() == [
        ["a", "key not among the options"],
        ["b", "missing key"],
        ["c", "duplicate options"],
        ["c#repeat2", "duplicate id"],
    ]


def test_ids_lose_only_a_spreadsheet_s_decimal(tmp_path):
    rows = [row(name, ODD, "NA") for name in ("2.0", 3.0, "007", "1.10")]
    assert load(tmp_path, rows)["id"].tolist() == ["2", "3", "007", "1.10"]


def test_a_repeated_key_of_a_json_object_is_not_lost(tmp_path):
    entry = json.dumps({"question": "Q", "correct_answer": "a", "distractors": ["b"]})
    (tmp_path / "q.json").write_text(f'{{"1": {entry}, "1": {entry}}}')
    with pytest.warns(MixlabWarning, match="duplicate id"):
        assert len(load_questions(tmp_path / "q.json")) == 2


def test_the_kind_of_key_is_decided_for_the_whole_file(tmp_path):
    notes = ["C", "A", "G"]
    assert load(tmp_path, [row(1, notes, "A"), row(2, notes, "G")])["answer"].tolist() == [1, 2]
    assert load(tmp_path, [row(1, notes, "A"), row(2, notes, "B")])["answer"].tolist() == [0, 1]
    assert load(tmp_path, [row(1, notes, 0), row(2, notes, 2)])["answer"].tolist() == [0, 2]
    for key in ("A", 1):
        with pytest.raises(InputError, match=r"line 1: the key .* is ambiguous"):
            load(tmp_path, [row(1, notes, key)])
    assert load(tmp_path, [row(1, notes, 1)], columns={"answer_number": "answer"})["answer"].tolist() == [0]


@pytest.mark.parametrize(
    "cell", ['["1.50", "it\'s"]', "['1.50', \"it's\"]", "['1.50' \"it's\"]", "(A) 1.50 (B) it's", "1.50 | it's"]
)
def test_lists_in_cells(cell):
    assert options_of(cell) == ["1.50", "it's"]


@pytest.mark.parametrize("options", [["one"], "[__import__('os')]", "[" * 5_000, list(map(str, range(27)))])
def test_unusable_options_name_the_line(tmp_path, options):
    with pytest.raises(InputError, match="line 2: expected 2 to 26 options"):
        load(tmp_path, [row(1, ["a1", "b1"], "a1"), row(2, options, "one")])


@settings(max_examples=30)
@given(
    options=st.lists(st.text("aB1/=[]() .\n'", min_size=1, max_size=5), min_size=2, max_size=4), key=st.integers(0, 1)
)
@pytest.mark.filterwarnings("ignore:.*(duplicate options|empty option):mixlab.io.errors.MixlabWarning")
def test_written_questions_load_again(tmp_path_factory, options, key):
    table = demo_questions()[0][:1].assign(options=[tuple(options)], answer=key, answer_text=options[key])
    table = table.assign(shuffled=False, skills=[("a", "b")])
    path = tmp_path_factory.getbasetemp() / "written.jsonl"
    write_questions(path, table)
    assert load_questions(path).to_dict("records") == table.to_dict("records")


def test_samples_are_nested_and_blind_to_row_order():
    questions = demo_questions()[0]
    small, large = (set(sample_questions(table, n)["id"]) for table, n in ((questions, 3), (questions[::-1], 6)))
    assert small < large != set(sample_questions(questions, 6, seed=1)["id"])


@pytest.mark.parametrize(
    ("path", "benchmark", "n", "clips", "warning"),
    [
        ("muchomusic/muchomusic_rebuilt.csv", "muchomusic", 1187, 644, None),
        ("muchomusic/muchomusic_head.csv", "muchomusic", 15, 7, None),
        ("rul_muchomusic/RUL-MuchoMusic.json", "rul-muchomusic", 1187, 1187, None),
        ("rul_muchomusic/rulistening.csv", "rul-muchomusic", 1187, 1187, None),
        ("mmau/mmau-test-mini.json", "mmau", 1000, 1000, "duplicate options in 27 "),
        ("mmar/MMAR-meta.jsonl", "mmar", 1000, 911, "empty option in 4 "),
        ("mmau_pro/mmau_pro_rows.csv", "mmau-pro", 7, 7, "1 open question|not among the options in 1 "),
        ("hummusqa/hummusqa_head.csv", "hummusqa", 13, 5, None),
        ("sonicbench/json_rebuilt", "sonicbench", 2400, 2400, None),
    ],
)
def test_real_benchmarks_load_as_they_are(shared, path, benchmark, n, clips, warning):
    if warning:
        with pytest.warns(MixlabWarning, match=warning):
            questions = load_questions(shared / "data/qa" / path)
    else:
        questions = load_questions(shared / "data/qa" / path)
    assert (set(questions["benchmark"]), len(questions), questions["clip"].nunique()) == ({benchmark}, n, clips)


def test_rul_takes_its_clips_from_muchomusic(shared):
    folder = shared / "data/qa"
    path = folder / "rul_muchomusic/RUL-MuchoMusic.json"
    questions = load_questions(path, details=folder / "muchomusic/muchomusic_rebuilt.csv")
    assert (questions["clip"].nunique(), round(questions["released_index"].mean(), 3)) == (644, 0.782)
    with pytest.raises(InputError, match="lacks these questions"):
        load_questions(path, details=folder / "muchomusic/muchomusic_head.csv")


def test_a_folder_of_tables_loads_by_split(tmp_path):
    (tmp_path / "test.csv").write_text("Our benchmark\nid;question;A;B;answer\nq1;Which?;None;007;B\n")
    assert load_questions(tmp_path)[["id", "options", "answer"]].to_numpy().tolist() == [["q1", ("None", "007"), 1]]
    (tmp_path / "train.tsv").write_text("id\tquestion\tA\tB\tanswer\nq2\t\tx\ty\tA\n")
    assert load_questions(tmp_path, split="test")["id"].tolist() == ["q1"]
    with pytest.raises(InputError, match=r"name a file or a split; .*test\.csv.*train\.tsv"):
        load_questions(tmp_path)
    with pytest.raises(InputError, match=r"train\.tsv, line 2: the question is empty"):
        load_questions(tmp_path, split="train")
    write_jsonl(tmp_path / "test.jsonl", [row("q3", ODD, "NA")])
    assert load_questions(tmp_path)["id"].tolist() == load_questions(tmp_path, split="test")["id"].tolist() == ["q3"]


@pytest.mark.parametrize(("options", "key", "stray"), [(["1", "2", "3", "5"], "1", "0"), ([*"GACE"], "A", "B")])
def test_one_faulty_key_does_not_turn_texts_into_positions(tmp_path, options, key, stray):
    keys = [key, options[2]] * 10 + [stray]
    with pytest.raises(InputError, match=r"is ambiguous; map its column to \w+ or to answer_text"):
        load(tmp_path, [row(f"q{i}", options, each) for i, each in enumerate(keys)])


def test_spellings_of_a_category_are_one_value_but_chords_keep_their_case(tmp_path):
    spellings = ["café", "café", "CAFÉ", "cafe\u0301", "\uff43afé.", "CM7", "Cm7"]
    rows = [row(number, ODD, "NA") | {"genre": genre} for number, genre in enumerate(spellings)]
    with pytest.warns(MixlabWarning, match="genre spells a value in several ways"):
        assert load(tmp_path, rows)["genre"].tolist() == ["café"] * 5 + ["CM7", "Cm7"]


def test_muchomusic_names_its_audio_as_the_owners_and_their_downloader_do(shared):
    folder = shared / "data/qa/muchomusic"
    questions = load_questions(folder / "muchomusic_rebuilt.csv").to_dict("records")
    assert {question["audio"][0] for question in questions} >= {"musiccaps/audio/[MIexFfOsuJs]-[30-40].wav"}
    for question, prompt in zip(questions, json.loads((folder / "muchomusic_prompts.json").read_text()), strict=True):
        assert prompt["audio_path"].removeprefix("data/") in media_paths(question, question["audio"][0])
