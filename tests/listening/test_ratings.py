import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixlab.io.errors import InputError, MixlabWarning
from mixlab.listening.ratings import read_ratings

EXPECTED = {("01", "park", "ours", 71.5), ("01", "park", "base", 40), ("02", "park", "ours", 66)}
LAYOUTS = {
    "long": "listener,item,condition,rating\n01,park,ours,71.5\n01,park,base,40\n02,park,ours,66\n",
    "synonyms": "Study 1\n\nScore;Trial;Subject ID;Signal;System\n"
    "71,5;1;01;park;ours\n40;2;01;park;base\n66;1;02;park; ours\n",
    "by condition": "participant,age,scene,ours,base\n01,30,park,71.5,40\n02,41,park,66,NA\n",
    "by listener": "item,condition,01,02\npark,ours,71.5,66\npark,base,40,\n",
    "one row each": "Timestamp,listener,park/ours,park / base\nnoon,01,71.5,40\nnoon,02,66,\n",
    "lists": 'signal,condition,ratings,participant_ids\npark,ours,"[71.5, 66]","[01, 02]"\npark,base,[40],[01]\n',
    "webmushra": "session_test_id,email,age,session_uuid,trial_id,rating_stimulus,"
    "rating_score,rating_time,rating_comment\n"
    "x,,30,01,park,ours,71.5,900,\nx,,30,01,park,base,40,900,dull\nx,,41,02,park,ours,66,800,\n",
    "webmushra likert": "session_test_id,listener,trial_id,stimuli_rating,stimuli,rating_time\n"
    'x,01,park," 71.5 ",ours,9\nx,01,park," 40 ",base,9\nx,02,park," 66 ",ours,9\n',
}
LONG = LAYOUTS["long"]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "r.csv").write_text(text, encoding=encoding, newline="\r\n")
        return set(read_ratings(tmp_path / "r.csv", **options).itertuples(index=False, name=None))

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_layout_gives_the_same_ratings(read, layout, encoding):
    assert read(LAYOUTS[layout], encoding) == EXPECTED


def test_composed_and_decomposed_accents_are_one_name(read):
    ratings = read(LONG.replace("01", "Zo\u00eb", 1).replace("01", "Zoe\u0308"))
    assert {row[0] for row in ratings} == {"Zo\u00eb", "02"}


def test_own_column_names_and_empty_ratings(read):
    assert read(LONG.replace("listener", "Who"), columns={"listener": "who"}) == EXPECTED
    assert read(LAYOUTS["by condition"].replace("age", "years"), ignore=["years"]) == EXPECTED
    with pytest.warns(MixlabWarning, match="'status'.*no numbers"):
        assert read("item,status,condition,01,02\npark,ok,ours,71.5,66\npark,ok,base,40,\n") == EXPECTED
    with pytest.warns(MixlabWarning, match="left out 1 row.*line 5"):
        assert read(LONG + "02,park,base,\n") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LONG + "02,park,base,good\n", "line 5: rating must be a number"),
        (LONG + "02,park,base,-999\n", "line 5: .*outside the scale"),
        (LAYOUTS["one row each"] + ",Mean,68.75,40\n", "line 4: .*sums up"),
        (LONG + ",park,base,3\n", "line 5: the listener is empty"),
        (LONG + "02,park,Base,3\n", "line 5: .*'Base' is also written 'base'"),
        (LONG.replace("listener", "who"), "no column for the listener"),
        (LONG.replace("rating", "realism"), "no column for the rating"),
        ("listener,item,condition,rating,score\n1,a,b,2,3\n", "rating and score could each be"),
        ("listener,item,condition,rating\n", "holds no ratings"),
        ("listener,item,a,b\n1,x,2,3\n1,y,2,oops\n", "line 3: .*'oops'"),
        ('signal,condition,ratings,participant_ids\na,b,"[1, 2]",[1]\n', "line 2: .*differ in length"),
    ],
)
def test_broken_files_name_line_and_cause(read, text, cause):
    with pytest.raises(InputError, match=rf"r\.csv.*{cause}"):
        read(text)


@settings(max_examples=20)
@given(st.lists(st.integers(0, 1000), min_size=8, max_size=8), st.sampled_from(["listener", "item", "condition"]))
def test_a_table_pivoted_any_way_reads_back(tmp_path_factory, tenths, across):
    index = pd.MultiIndex.from_product([["p", "q"], ["x", "y"], ["a", "b"]], names=["listener", "item", "condition"])
    ratings = pd.Series(tenths, index) / 10
    path = tmp_path_factory.mktemp("wide") / "r.csv"
    ratings.unstack(across).to_csv(path, sep=";", decimal=",")
    assert read_ratings(path).set_index(index.names)["rating"].to_dict() == ratings.to_dict()


LIKERT = "session_test_id,email,trial_id,stimuli_rating,stimuli,rating_time\n"


def test_ratings_in_words_follow_the_given_order(read):
    text = LIKERT + 'x,sam,t," A lot ",a,9\nx,sam,t,none,b,9\nx,kit,t,a bit,a,9\n'
    expected = {("sam", "t", "a", 3), ("sam", "t", "b", 1), ("kit", "t", "a", 2)}
    assert read(text, labels=["None", "a bit", "a lot"]) == expected
    assert read("listener,item,a,b\nsam,t,a lot,none\nkit,t,a bit,\n", labels=["None", "a bit", "a lot"]) == expected
    for labels in ([], ["none", "a bit"]):
        with pytest.raises(InputError, match=r"line 2: .*'A lot'.*--labels"):
            read(text, labels=labels)


@pytest.mark.parametrize("ignore", [[], ["email"]])
def test_sessions_without_a_name_are_told_apart_by_their_blocks(read, ignore):
    text = LIKERT + "x,,t,1,a,9\nx,,t,2,b,9\nx,,t,3,b,9\nx,,t,4,a,9\n"
    with pytest.warns(MixlabWarning, match="2 block"):
        ratings = read(text, ignore=ignore)
    assert {(listener, rating) for listener, _, _, rating in ratings} == {
        *(("session 1", 1), ("session 1", 2), ("session 2", 3), ("session 2", 4))
    }
    with pytest.raises(InputError, match="cannot be told apart"):
        read(text + "x,,t,5,c,9\n", ignore=ignore)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("stimuli_rating1,stimuli_rating2,stimuli,rating_time", "2 scales.*rating=stimuli_rating1"),
        ("choice_reference,choice_non_reference,choice_answer,choice_time", "paired comparison pages are not"),
        ("rating_reference,rating_non_reference,rating_reference_score,rating_non_reference_score", "BS.1116 pages"),
        ("stimulus,position_x,position_y,position_z", "spatial pages"),
    ],
)
def test_other_webmushra_pages_are_named(read, header, cause):
    with pytest.raises(InputError, match=cause):
        read(f"session_test_id,name,trial_id,{header}\nx,sam,t,1,2,3,4\n")
