import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixlab import InputError, read_card, read_inventory
from mixlab.cards import vocabulary as words
from mixlab.cards.reading import read_card_officially
from mixlab.cards.schema import FIELDS

DOG = [{"type": "sound effect", "name": "dog barking", "spans": [[1.5, 3.0], [6.0, 7.0]]}]
LEVELS = dict(zip(words.BANDS_HZ, ["high"] * 5 + ["very-low"] * 5, strict=True))
PROFILE = dict(zip(words.BANDS_HZ, [5.0] * 5 + [0.0] * 5, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "* sound effect | dog barking | 1.5-3.0; 6-7",
        "• SFX | *dog barking* | 1.5 s to 3 s, 6 s to 7 s",
        "**1. Sound Effect** | `dog barking` | **1.5–3.0; 6.0–7.0**",
        '### 1) sound-effect | "dog barking" | 0:01.5 - 0:03; 0:06 - 0:07',
        "sound effect | dog barking | 00:00:01,500 --> 00:00:03,000; 00:00:06,000 --> 00:00:07,000",
        "(1) Sound FX ｜ dog barking ｜ 1.5～3.0; 6.0～7.0",
        "1. sound effect | dog barking | 1500-3000 ms; 6000ms-7000ms",
        "1. sound effect | dog barking | (1.5, 3.0), (6.0, 7.0)",
        "1. sound effect | dog barking | [[1.5, 3.0], [6.0, 7.0]]",
        "1. sound effect | dog barking | 1,5 - 3,0; 6,0 - 7,0",
        "1. sound effect | dog barking | ~1.5-~3.0 and from about 6 until 7 seconds",
        "1. sound effect | dog barking | between 1.5 and 3 s; start: 6.0, end: 7.0",
        "1. sound effect | dog barking | 1.5-3.0 (loudest at 2.0-2.2); 6-7, 2-3 barks, 200-400 Hz",
        "1. sound effect | dog barking (1.5-3.0; 6.0-7.0)",
        "1. Type: sound effect | Name: dog barking | Time: 1.5-3.0; 6.0-7.0",
        "1. Sound effect: dog barking | 1.5-3.0; 6.0-7.0",
        "1. Sound effect - dog barking - 1.5-3.0; 6.0-7.0",
        "1. **Sound effect**: dog barking (1.5s-3.0s, 6.0s-7.0s)",
        "- dog barking (sound effect): 1.5-3.0; 6.0-7.0",
        "1. dog barking | sound effect | 1.5-3.0; 6.0-7.0",
        "1\tsfx\tdog barking\t1.5-3.0; 6.0-7.0",
        "Speech: none\n\n**Sound effects:**\n- dog barking: 1.5-3.0; 6.0-7.0",
        "1. Type: sound effect\n   - Name: dog barking\n   - Time spans: 1.5-3.0; 6.0-7.0",
        "|Name|Type|Start (s)|End (s)|\n|-|-|-|-|\n| dog barking | SFX | 1.5 | 3 |\n| dog barking | SFX | 6 | 7 |",
        "1. sfx | dog barking | 1.5-3.0 2. sfx | dog barking | 6.0-7.0",
        '```json\n[{"type": "sound_effect", "name": "dog barking", "spans": [[1.5, 3], ["00:06", "00:07"]]}]\n```',
        '{"sound_effects": [{"name": "dog barking", "times": [{"start": 1.5, "end": 3}, {"start": 6, "end": 7}]}]}',
        "1. sound effect | dog barking | 1,500-3,000 ms; 6,000ms - 7,000ms",
        "1. sound effect | dog barking | 00:01:500-00:03:000; 6 sec. - 7 sec.",
        "1. sound effect | dog barking | 1.5-3.0; 6-7, not 4-5, every 1-2 s | confidence 0.8-0.9",
        "1. sound effect | dog barking | 1.5-3.0;\n6.0-7.0",
        "1. sound effect | dog barking\n   - 1.5-3.0\n   - 6.0-7.0",
        "| Type | Name | Time |\n| sfx | dog barking | 1.5-3<br>6-7 |",
        "| Type | Description | Name | Time (ms) |\n| sfx | it barks twice | dog barking | 1500-3000; 6000-7000 |",
        "- type: sfx\n  name: dog barking\n  confidence: high\n  spans:\n    - [1.5, 3]\n    - [6, 7]",
        "Speech:\n- none\nSound effects (1):\n- dog barking: 1.5-3; 6-7\nTotal duration: 0-10 s",
        "- Music:\n  - none\n- Sound effects:\n  - dog barking: 1.5-3; 6-7\n- Ambience:\n  - wind: 0-10",
        "1. music | draft | 0-1\n</think>\n<answer>1. sfx | dog barking | 1.5-3.0; 6-7</answer>",
    ],
)
def test_inventories_as_models_write_them(text):
    assert read_inventory(text, reading="tolerant") == DOG


@pytest.mark.parametrize(
    ("times", "spans"),
    [
        ("1-2,3-4", [[1, 2], [3, 4]]),
        ("1.0-2.0,3.0-4.0", [[1, 2], [3, 4]]),
        ("4.0-end", [[4, 8]]),
        ("entire clip", [[0, 8]]),
        ("0-8 continuous", [[0, 8]]),
        ("around 3.2 s", []),
        ("throughout (pauses at 4-5)", []),
        ("3.0 (lasts 1-2 s)", []),
        ("now and then throughout", []),
    ],
)
def test_times(times, spans):
    assert read_inventory(f"- music | piano | {times}", reading="tolerant", duration=8)[0]["spans"] == spans


@pytest.mark.parametrize(
    "text",
    [
        "1. speech/music | singing | 0-5",
        "1. no speech | - | 0-10",
        "- Music: none (0-10 s)",
        "1. absence of speech | - | 0-10",
        '{"speech": {"present": false, "spans": [[0, 10]]}}',
        "1. non-speech | cough | 1-2",
        "1. ambience | background music | 0-10",
        "I hear no music in 0-10 seconds.",
        "There might be speech from 2 to 4 seconds, but I doubt it.",
        "<think>1. music | cut off while thinking | 0-10",
    ],
)
def test_the_tolerant_reading_guesses_no_source(text):
    assert read_inventory(text, reading="tolerant") == []


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        ("loudness", "**Very Loud** (-12 LUFS)", 5),
        ("loudness", [[0.0, 1.7, ["quiet"]]], 2),
        ("loudness", [{"segment": ["0", "10"], "average_loudness": "Loud", "lufs": 79}], 4),
        ("loudness", "[-27.8 LUFS, Quiet]; [-26.8 LUFS, Medium]; [-25 LUFS, Medium].", 3),
        ("loudness", -20, None),
        ("loudness", "not loud", None),
        ("loudness", "medium-loud", None),
        ("loudness", "Medium / Loud (-20 LUFS)", None),
        ("loudness", "非常 Loud", None),
        ("loudness", {"confidence": "medium", "peak": "Very loud", "average": "Quiet"}, 2),
        ("frequency_profile", "125: medium to high, 250: low-medium, 500-1000 Hz: low, 2k: low", {"2000": 1}),
        ("frequency_profile", {"bands": list(LEVELS)[::-1], "levels": list(LEVELS.values())[::-1]}, PROFILE),
        ("median_f0_hz", "1,200 Hz (a scream)", 1200),
        ("median_f0_hz", "[[0.0, 3.2, 120]]", 120),
        ("median_f0_hz", {"range": [100, 200]}, None),
        ("median_f0_hz", [[0, 10]], None),
        ("tempo", {"bpm": 120, "confidence": "medium"}, None),
        ("plurality", "1+", None),
        ("plurality", "one (or multiple)", None),
        ("instruments", {"present": ["piano"], "absent": ["drums"]}, ["piano"]),
        ("instruments", "1. piano\n2. drums (not present)", ["piano", "drums (not present)"]),
        ("perceived_audio_quality", {"dry": "yes", "distorted": "no", "confidence": "high"}, ["dry"]),
        (
            "frequency_profile",
            {"bandsLabel": {f"{int(k) / 1000:g} kHz": v.title() for k, v in LEVELS.items()}},
            PROFILE,
        ),
        ("frequency_profile", [{"band": int(k), "level": v} for k, v in LEVELS.items()], PROFILE),
        ("frequency_profile", [[f"{k}Hz", v] for k, v in LEVELS.items()], PROFILE),
        ("frequency_profile", {k: {"db": 12.5, "label": v} for k, v in LEVELS.items()}, PROFILE),
        ("frequency_profile", ", ".join(f"{k} Hz: {v}" for k, v in LEVELS.items()), PROFILE),
        ("frequency_profile", list(LEVELS.values()), PROFILE),
        ("frequency_profile", ["high", "low"], None),
        ("frequency_profile", "very-low", None),
        ("median_f0_hz", "about 120 Hz", 120),
        ("median_f0_hz", [["00:00.0", "00:01.0", "90Hz"], ["00:01.0", "00:09.0", "200Hz"]], 200),
        ("median_f0_hz", [[[0, 4], 180]], 180),
        ("median_f0_hz", {"value": 130, "unit": "Hz"}, 130),
        ("median_f0_hz", [100, 120, 140], 120),
        ("median_f0_hz", "100-150 Hz", None),
        ("tempo", "128 BPM (Fast)", 3),
        ("tempo", "slow, 72", 1),
        ("tempo", "120 BPM", None),
        ("tempo", "slow to medium", None),
        ("plurality", ["Multiple"], 2),
        ("plurality", "one (a single dog)", 1),
        ("plurality", {"label": "none"}, 0),
        ("plurality", "one or multiple", None),
        ("plurality", [None], None),
        ("instruments", "piano; electric_guitar and drums", ["piano", "electric guitar", "drums"]),
        ("instruments", [{"name": "piano", "confidence": 0.9}], ["piano"]),
        ("mood", "['Wonder', '**power**']", ["amazement", "power"]),
        ("genre", ["Drum & Bass", "Rock (Live)"], ["drum & bass", "rock (live)"]),
        (
            "perceived_audio_quality",
            [{"Fidelity": "clear", "Drive": None}, {"dry": True, "thin": False}],
            ["clear", "dry"],
        ),
        ("emotion", {"label": "calm", "confidence": 0.8}, ["calm"]),
        ("short_caption", {"text": "Dog barks twice"}, "Dog barks twice"),
        ("short_caption", "**Dog barks twice**", "Dog barks twice"),
    ],
)
def test_card_values_as_models_write_them(field, value, expected):
    modality = next(modality for modality, fields in FIELDS.items() if field in fields)
    read = read_card({field: value}, modality, reading="tolerant")[field]
    assert (read.get("index", read.get("hz", read)) if isinstance(read, dict) else read) == expected


@pytest.mark.parametrize(
    "answer",
    [
        'Use the form {field: value}:\n{"Loudness": "Loud", "soundingObjects": ["dog"]}',
        '{"mixcard": {"common": {"loudness": "Loud"}, "specific": {"sounding_object": ["dog"]}}}',
        '{"music": {"loudness": "Quiet"}, "sfx": [{"loudness": "Loud", "sounding_object": ["dog"]}]}',
        json.dumps('{"loudness": "Loud", "sounding_object": ["dog"]}'),
        "{“loudness”: “Loud”, “sounding_object”: [“dog”]}",
        "- **Loudness**: -18 LUFS, Loud\n- **Sounding object**: dog",
        "| Field | Value |\n|---|---|\n| Loudness (LUFS) | Loud |\n| Sounding object | dog |",
        "## Loudness\nLoud\n\n## Sounding object\n- dog\n\nHope that helps.",
        'loudness: [[-18, "Loud"]]\nfrequency_profile: [{"bands_label": {"125": "low"}}]\nsounding_object:\n  - dog',
        [{"loudness": "Loud", "sounding_object": ["dog"]}],
    ],
)
def test_cards_as_models_write_them(answer):
    card = read_card(answer, "sfx", reading="tolerant")
    assert (card["loudness"]["index"], card["sounding_object"]) == (4, ["dog"])
    official, differs = read_card_officially(answer, "sfx")
    assert differs == (official != card)


@pytest.mark.parametrize(
    "text",
    [
        '{"speech": [[1, 2]], "music": [[3, 4]]}',
        '["1. speech | man | 1-2", "2. music | piano | 3-4"]',
        "Speech:\n- man: 1-2\n- Music:\n  - piano: 3-4",
        "## Speech\nman: 1-2\n## Music\npiano: 3-4",
    ],
)
def test_one_source_never_gets_the_times_of_another(text):
    read = read_inventory(text, reading="tolerant")
    assert {entry["type"]: entry["spans"] for entry in read} == {"speech": [[1, 2]], "music": [[3, 4]]}


def test_a_wrappers_description_is_not_the_cards_caption():
    answer = {"description": "Card for source 1", "card": {"descriptive_caption": "A dog barks."}}
    assert read_card(answer, "sfx", reading="tolerant")["descriptive_caption"] == "A dog barks."


def test_two_different_cards_are_not_chosen_between():
    assert (
        read_card({"a": {"loudness": "Loud"}, "b": {"loudness": "Quiet"}}, "sfx", reading="tolerant")["loudness"]
        is None
    )


free_words = st.from_regex(r"[A-Za-zé]{2,8}([ -][a-z]{2,8}){0,3}", fullmatch=True)
seconds = st.integers(0, 1200).map(lambda n: n / 100)
lines = st.tuples(
    st.sampled_from(["speech", "music", "sound effect", "SFX"]),
    free_words | st.sampled_from(["2-stroke engine", "bird (distant)", "music", "type", "dog's bark", "747 at 5"]),
    st.lists(st.tuples(seconds, seconds), max_size=3),
)


@given(st.lists(lines, max_size=5))
def test_a_well_formed_inventory_is_never_changed(entries):
    text = "\n".join(
        f"{n}. {kind} | {name} | {'; '.join(f'{a}-{b}' for a, b in spans)}"
        for n, (kind, name, spans) in enumerate(entries, 1)
    )
    assert read_inventory(text, reading="tolerant") == read_inventory(text)


def well_formed(field):
    def some(values):
        return st.lists(values, min_size=1, max_size=4)

    tags = some(st.sampled_from(words.VOCABULARIES[field]) if field in words.VOCABULARIES else free_words)
    levels = st.fixed_dictionaries(dict.fromkeys(words.BANDS_HZ, st.sampled_from(words.BAND_LEVELS)))
    return {
        "loudness": some(st.tuples(st.integers(-60, 0), st.sampled_from(words.LOUDNESS_LABELS)).map(list)),
        "frequency_profile": some(st.fixed_dictionaries({"bands_label": levels})),
        "median_f0_hz": some(st.tuples(seconds, seconds, st.integers(50, 500)).map(list)),
        "tempo": st.just("no tempo") | st.tuples(st.integers(30, 220), st.sampled_from(words.TEMPO_LABELS)).map(list),
        "plurality": st.sampled_from(words.PLURALITY_LABELS),
        "emotion": st.fixed_dictionaries({"words": tags}),
        "intelligibility": st.fixed_dictionaries({"words": tags}),
        "short_caption": free_words,
        "descriptive_caption": free_words.map(lambda text: f'A "{text}" {{sounds}}, (twice); then: <think> stops.'),
    }.get(field, tags)


@pytest.mark.slow
@pytest.mark.parametrize("modality", FIELDS)
@settings(max_examples=40)
@given(data=st.data())
def test_a_well_formed_card_is_never_changed(modality, data):
    card = data.draw(st.fixed_dictionaries({field: well_formed(field) for field in FIELDS[modality]}))
    for answer in (card, json.dumps(card), f"```json\n{json.dumps(card, indent=1)}\n```"):
        assert read_card(answer, modality, reading="tolerant") == read_card(card, modality)
        assert read_card_officially(answer, modality) == (read_card(card, modality), False)


pieces = st.sampled_from(
    [*"{}[]()\"',:|.-–*#<>\n\t 0159", "1. ", "music", "sfx", "loudness", "Loud", "to", "ms", "Type:", "²", "٣"]
)
noise = st.lists(pieces, max_size=30).map("".join)
anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | noise,
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["125", "hz", "words", "start", "x"]), inner)
    ),
    max_leaves=8,
)


@settings(max_examples=300)
@given(noise, anything, st.sampled_from(["official", "tolerant"]))
def test_no_answer_breaks_a_reader(text, value, reading):
    assert all(span[1] <= 10 for entry in read_inventory(text, reading=reading) for span in entry["spans"])
    for modality, fields in FIELDS.items():
        assert tuple(read_card(text, modality, reading=reading)) == fields
        json.dumps(read_card(dict.fromkeys(fields, value), modality, reading=reading), allow_nan=False)


@given(st.text("0123456789.-–to ;", max_size=25))
def test_the_linear_span_pattern_finds_what_the_plain_one_finds(rest):
    from mixlab.cards.inventory import parse_inventory

    plain = [(float(a), float(b)) for a, b in re.findall(r"(\d+\.?\d*)\s*[-–to]+\s*(\d+\.?\d*)", rest)]
    assert parse_inventory(f"1. music | x | {rest}", 10)[0]["spans"] == [[a, min(b, 10)] for a, b in plain if b > a]


@pytest.mark.parametrize("reading", ["official", "tolerant"])
@pytest.mark.parametrize("answer", ["{" * 10**6, '{"a":' + "[" * 10**5, "x" * 3 * 10**6, "{" + "a," * 10**5], ids=len)
def test_hostile_cards_are_refused_by_a_stated_limit(reading, answer):
    with pytest.raises(InputError, match="limit"):
        read_card(answer, "sfx", reading=reading)


def test_an_answer_is_never_executed(tmp_path):
    read_card(f"{{'loudness': open({str(tmp_path / 'ran')!r}, 'w')}}", "sfx")
    assert not (tmp_path / "ran").exists()
