import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixlab.choice import records as catalog
from mixlab.choice.choices import read_choice

OPTIONS = ["A flute", "kick drum", "Acoustic guitar", "Drums"]

READINGS = {
    0: ["A", "a", "A.", "A flute", "It is a flute.", "A because it is breathy", "A\nThe drums are absent."],
    1: [
        *("B", "kick drum", "(b) Kick drum", "**B**", "👉 B", "Ｂ", "Answer: B", "Option B", "b) kick drum"),
        *("<answer>B</answer>", "<ANSWER>\nkick drum\n</ANSWER>", "\\boxed{\\text{B}}", "[[B]]", '{"answer": "B"}'),
        *("<think>The answer is A.</think>B", "The answer is A.</think>\nB", "<C> B </C>", "<Reasoning>A?<answer>B"),
        *(
            "I hear a kick drum, not a flute.",
            "I think B",
            "deep, B",
            "<Closure>\nB\n</Closure>",
            "The sound is **B** (a low thud).",
            "B is the correct answer.",
            "**Final Answer**\nB",
        ),
        *("The answer is not A, but B.", "The answer is B. I hope this answer is helpful.", "答案是B"),
        *("(A) is wrong. The answer is (B).", "(B) kick drum. The others, (A) and (C), are absent."),
        "A flute is breathy and drums are many. Therefore, it is a kick drum.",
        "I cannot hear the clip, but my answer is B.",
    ],
    2: [
        "The answer is C. A flute would be softer.",
        "Acoustic guitar",
        "The correct answer is: C) Guitar.",
        "I choose c.",
    ],
    3: ["Answer: C. No, wait. Answer: D", "Drums", "The answer is C. Actually, it's D.", "C. No, wait. D."],
    None: [
        *("", None, "I cannot hear the clip", "A dog barks.", "A or B", "Answer: B or C", "Answer: E", "A, B"),
        *("<think>The answer is B", "(A) A flute\n(B) kick drum\n(C) Acoustic guitar", "It is in C major.", "B flat"),
        *("a flute or drums", "(A) Drums", "It is not a flute.", "The answer is B. No, the answer is not B."),
        *(
            "I can't tell whether there are drums.",
            "Not A.",
            "It is not drums or a flute.",
            "Say 'A' or 'B'.",
            "Answer: B. Final answer: I don't know.",
            "N/A",
        ),
    ],
}


@pytest.mark.parametrize(("reply", "expected"), [(r, key) for key, replies in READINGS.items() for r in replies])
def test_replies(reply, expected):
    assert read_choice(reply, OPTIONS) == expected


@pytest.mark.parametrize(
    "remark",
    [
        *("The incorrect answer is C.", "Wrong answer: C", "The least likely option is C."),
        *("The second best option is C.", "If it were plucked, the answer would be C."),
        *("Some might think the answer is C.", "I don't think the answer is C."),
    ],
)
def test_a_remark_on_another_option_is_no_later_answer(remark):
    assert read_choice(f"The answer is B.\n{remark}", OPTIONS) == 1


@pytest.mark.parametrize(
    "reply",
    [
        *("Answer: A\nHmm, no. It should be B.", "The answer is A. Sorry, I meant B.", "The answer is A... wait, B."),
        *("Answer: A. No doubt the answer is B.", "If I had to guess, the answer would be B."),
        "Not a flute but <|begin_of_box|>B<|end_of_box|>",
    ],
)
def test_corrections_and_firm_guesses_count(reply):
    assert read_choice(reply, OPTIONS) == 1


@pytest.mark.parametrize(
    "reply",
    [
        *("Is it a flute?", "I doubt it is a flute.", "It is non-acoustic guitar", "B can be ruled out."),
        *("C doesn't fit.", "The answer is B (or C).", "Answer: B vs. C", "The answer is B or, less likely, C."),
        *("It could be B, but it could also be C.", "I don't think the answer is B.", "Answer: B Dorian"),
        *("I can't say whether the answer is A.", "<answer>A</answer><answer>unknown</answer>", "Drums, or a flute?"),
    ],
)
def test_doubts_and_hedges_choose_nothing(reply):
    assert read_choice(reply, OPTIONS) is None


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        ("It is an electric guitar.", ["guitar", "electric guitar"], 1),
        ("The answer is C# minor", ["C minor", "D", "E", "C# minor"], 3),
        ("A major", ["C major", "A major"], 1),
        ("CM7", ["Cm7", "CM7"], 1),
        ("-3 dB", ["3 dB", "-3 dB"], 1),
        ("The answer is 1/2.", ["1", "2", "1/2"], 2),
        ("The answer is 1.5 seconds", ["1", "5", "1.5 seconds"], 2),
        ("three", ["2", "3"], 1),
        ("None", ["Two", "None"], 1),
        ("No, it is dry.", ["Yes", "No"], 1),
        ("There is no audio.", ["Yes", "No"], None),
        ("D", ["G", "A#", "D", "E"], None),
        ("(D)", ["G", "A#", "D", "E"], 3),
        ("C. D", ["G", "A#", "D", "E"], 2),
        ("G", ["G", "A#", "D", "E"], 0),
        ("B", ["A", "B"], 1),
        ("The key is A.", ["C major", "A major"], None),
        ("It cannot be determined", ["Two", "Cannot be determined"], 1),
        ("harp", ["tuba", "harp", "harp"], 1),
    ],
)
def test_options_that_look_like_something_else(reply, options, expected):
    assert read_choice(reply, options) == expected


@given(st.text(max_size=60), st.lists(st.text(max_size=8), max_size=5))
def test_any_text_gives_an_option_or_none(reply, options):
    assert read_choice(reply, options) in (None, *range(len(options)))


@given(
    st.lists(st.sampled_from([r for replies in READINGS.values() for r in replies if r and "<" not in r])),
    st.integers(0, 3),
)
def test_the_last_explicit_answer_wins(earlier, position):
    reply = "\n".join([*earlier, f"Final answer: {'ABCD'[position]}"])
    assert read_choice(reply, OPTIONS) == position


@pytest.mark.parametrize("unit", ["<think>", "(", "answer is ", "not ", "<C>", "(A) ", "\n", "1.", "drums ", ". "])
def test_a_runaway_reply_does_not_hide_its_end(unit):
    assert read_choice(unit * 20_000 + "\n<answer>B</answer>", OPTIONS) == 1


@pytest.mark.parametrize(
    ("rule", "reply", "expected"),
    [
        ("mmau", "Drum, kick!", 1),
        ("mmau", "B", None),
        ("mmau", "It is a kick drum", None),
        ("muchomusic", "Acoustic guitar", 0),
        ("muchomusic", "Answer: B", None),
        ("muchomusic", "A. The correct answer is: B", 1),
        ("muchomusic", "a kick drum, or drums", 1),
        ("rul-muchomusic", "[[C]] so the answer is B", 2),
        ("rul-muchomusic", "The answer is A. I choose B", 1),
        ("rul-muchomusic", "(D) rather than option B", 1),
        ("rul-muchomusic", "My guess is C.", 2),
        ("rul-muchomusic", "the answer is b", 1),
        ("rul-muchomusic", "The answer is a kick drum", 0),
        ("rul-muchomusic", "Answer: B", None),
        ("rul-muchomusic", "kick drum [[E]]", None),
        ("sonicbench", "B?</think> a.", 0),
        ("sonicbench", "A sound like B", 1),
        ("sonicbench", "kick drum", None),
    ],
)
def test_official_rules_keep_their_flaws(rule, reply, expected):
    assert catalog.RULES[rule](reply, OPTIONS, "kick drum") == expected


def test_declining_to_listen_is_not_the_answer_no():
    assert read_choice("No, I cannot hear audio.", ["Yes", "No"]) is None
    assert read_choice("No, I cannot hear a dog in the audio.", ["Yes", "No"]) == 1


def test_reasoning_that_stops_at_the_first_option_has_not_chosen_it():
    assert read_choice("Option A says it is a wind instrument, which", OPTIONS) is None
    assert read_choice("Option A says it is a wind instrument. Therefore it is the kick drum.", OPTIONS) == 1


def test_the_collected_hard_replies_are_read_and_none_wrongly(shared):
    rows = [json.loads(line) for line in (shared / "cases/readings.jsonl").read_text().splitlines()]
    pairs = [(read_choice(row["reply"], row["options"]), row["expected"]) for row in rows]
    assert all(choice in (expected, None) for choice, expected in pairs)
    assert sum(choice == expected for choice, expected in pairs) >= 43


WINDS = ["Oboe", "French horn", "Bagpipes", "Pan flute"]
DEEDS = ["He missed the train.", "She missed the train.", "They bought tickets.", "He didn't pay."]
LISTED = "(A) Oboe (B) French horn (C) Bagpipes (D) Pan flute"


@pytest.mark.parametrize(
    ("options", "expected", "reply"),
    [
        (options, expected, reply)
        for options, expected, replies in [
            (WINDS, 1, [f"Options: {LISTED}. B", f'The answer to "What is it? {LISTED}" is French horn.']),
            (WINDS, 1, ["A. Oboe\nB. French horn\nC. Bagpipes\nD. Pan flute\n\nB", "Two French horns play."]),
            (WINDS, 1, ["<musing>The answer is A? Hardly.</musing> (B)", "Maybe the answer is A. Too dark.\n\n**B**"]),
            (WINDS, 1, ["It is (B), though (A) is close.", "We can't hear a reed. (B)", r"So: \(B\)"]),
            (WINDS, 1, ["Option B seems the most plausible choice, but I am unsure."]),
            (WINDS, 2, ["It is a bagpipe.", "I hear bag pipes, whereas an oboe would be thinner."]),
            (WINDS, 2, ["Bagpipes, not a French horn solo or an oboe.", "<b>C</b> (bagpipes)"]),
            (WINDS, 3, ["A panflute plays.", "The tune is played on a pan flute, while an oboe hums along."]),
            (WINDS, 1, ["It is brass rather than an oboe, bagpipes or a pan flute.\nB. French horn"]),
            (WINDS, 1, ["It cannot be a reed, nor oboe-like, and bagpipes drone.\n\nFrench horn"]),
            (WINDS, None, ["Candidates\nOboe\nBagpipes", "Let me see.\nA. Oboe - maybe\nB. French horn"]),
            (WINDS, 1, ["Answer: B\nThe closest rival is this one.\nOboe"]),
            (WINDS, None, ["It is an oboe, although a pan flute describes it best."]),
            (WINDS, None, [LISTED, f"{LISTED}. The oboe has a reed.", "(A)\n(B)", "It is A or\nB"]),
            (WINDS, None, ["It is a panflute or an oboe.", "It might be a panflute.", "There is no panflute."]),
            (WINDS, None, ["Is that a panflute?", "A panflute is not audible.", "I never heard any French horns."]),
            (WINDS, None, ["The intro is an oboe, while the chorus is a pan flute.", "It is a panflute with an oboe."]),
            (WINDS, None, ["It seems to be an oboe. On a closer hearing, the drone is not an oboe's but bagpipes."]),
            (WINDS, None, ["It is (A), although (B) fits better.", "It sounds like an oboe, but bagpipes drone so."]),
            (WINDS, None, ["It sounds like an oboe, although it is really a pan flute."]),
            (WINDS, None, ["I find (B), the horn, is the least likely answer, and (A) is odd."]),
            (WINDS, None, ["It is unlikely that option (B) is the best answer, or (C)."]),
            (WINDS, None, ["It is (A), though (B) is just as likely.", "A panflute would sound airier than this."]),
            (DEEDS, 0, ["The man misses the train."]),
            (DEEDS, 1, ["The woman missed a train."]),
            (DEEDS, 3, ["He did not pay.", "The man did not pay for it."]),
            (DEEDS, None, ["Someone missed the train.", "He did pay.", "The man never missed the train."]),
            (DEEDS, None, ["The man almost missed the train.", "If the man missed the train, he would be sad."]),
            (["Organ", "Wind"], None, ["The sound is organic.", "A winding tune."]),
            (["first", "second"], None, ["It lasts three seconds.", "The first is loud, while the second is soft."]),
            (["2", "14"], None, ["The two speakers talk."]),
            (["2", "14"], 1, ["The count is fourteen."]),
            (["A minor", "C major"], None, ["It is in the minor mode of B."]),
            (["Type A", "Type B"], None, ["I know the type."]),
            (["From left to right", "From right to left"], 1, ["It moves from the right to the left."]),
            (["He is happy", "He is sad"], None, ["She is happy.", "He is less happy.", "He is far from happy."]),
            (["He is happy", "He is sad"], None, ["The music is happy."]),
        ]
        for reply in replies
    ],
)
def test_echoes_asides_and_rewordings(options, expected, reply):
    assert read_choice(reply, options) == expected
