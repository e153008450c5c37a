import pytest

from mixlab import MixlabWarning
from mixlab.cards.dataset import fields_that_count, load_scenes

CARD = {
    "class": "dog",
    "perceived_audio_quality": ["clear"],
    "temporal_descriptors": ["intermittent"],
    "short_caption": "A loud dog sound",
    "descriptive_caption": "A dog sounds twice.",
}
ROW = {
    "eid": "a",
    "sources": [{"type": "sound effect", "label": "dog", "spans": [[0, 1]]}],
    "cards": {"sfx": [CARD]},
    "origins": {"sfx": [dict.fromkeys(CARD, "rule") | {"class": "metadata"}]},
}


def test_the_first_releases_template_fields_count_only_officially():
    scenes = load_scenes([ROW], official=False)[0]
    assert fields_that_count(scenes)["sfx"] == ["temporal_descriptors"]
    assert scenes[0].caption(("sfx", "dog")) == CARD["descriptive_caption"]
    with pytest.warns(MixlabWarning, match="from a template, and they count"):
        assert set(fields_that_count(load_scenes([ROW])[0])["sfx"]) == set(CARD) - {"class"}
