"""The audio reaches each family: a checkpoint that has learnt two tones listens, and is refused once it is deaf."""

import pytest
import soundfile
import soxr
import torch

import mixlab
from mixlab.models import local
from mixlab.models.decoding import _Draft
from mixlab.models.families import FAMILIES
from mixlab.models.media import open_media
from tests.models.checkpoints import BUILDERS, TONES, sound, trained
from tests.running.benchmarks import write_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*hears in mono", "ignore:.* replies, ")


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    """Clips of several lengths, rates and channels, under prompts of several lengths."""
    folder, rows = tmp_path_factory.mktemp("tones"), []
    for number in range(24):
        answer, pair = list(TONES)[number % 2], number // 2
        rate, channels = ((16_000, 1), (44_100, 2), (24_000, 1))[pair % 3]
        samples = soxr.resample(sound(TONES[answer], 1.0 + 0.02 * pair, seed=number), 16_000, rate)
        soundfile.write(folder / f"{number}.wav", samples.repeat(channels).reshape(-1, channels), rate)
        question = f"Is tone {number} {'very ' * (pair % 4)}deep?"
        rows.append(
            {"id": number, "question": question, "options": list(TONES), "answer": answer, "audio": f"{number}.wav"}
        )
    return write_rows(folder / "questions.jsonl", rows)


@pytest.fixture(autouse=True)
def _one_thread():
    """Tiny networks lose time to a second thread."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(n_threads)


def test_every_class_has_a_fixture():
    assert {FAMILIES[build.__name__].class_name for build in BUILDERS} == {row.class_name for row in FAMILIES.values()}


@pytest.mark.slow
@pytest.mark.parametrize("build", BUILDERS)
def test_the_audio_arrives(build, questions, tmp_path, monkeypatch):
    if build.__name__ == "voxtral":
        pytest.importorskip(
            "mistral_common", "1.11.5", "needs mistral-common, which on Python 3.11 wants an older NumPy"
        )
    folder = tmp_path / "fixture"
    network = trained(build, folder, monkeypatch)
    check_batches(local._load_audio_model(str(folder), FAMILIES[build.__name__], "float32"), questions.parent)

    def summary():
        return mixlab.evaluate(questions, folder, controls=["swap"], max_tokens=3).summary.iloc[0]

    assert mixlab.load_model(folder).batch_size > 1
    clip = {"type": "text", "text": "so"}, open_media(questions.parent / "0.wav")
    plain, told = ([*turn, {"role": "user", "content": clip}] for turn in ([], [{"role": "system", "content": "a b"}]))
    replies = mixlab.load_model(folder).complete([{"messages": turns, "max_tokens": 1} for turns in (plain, told)])
    assert 0 < replies[0].input_tokens < replies[1].input_tokens
    assert summary()[["score", "verdict"]].tolist() == [1, "listens"]
    for name, weights in network.named_parameters():
        if "audio" in name:
            weights.data.zero_()
    network.save_pretrained(folder)
    with pytest.raises(mixlab.ModelError, match="the audio does not reach"):
        summary()


def check_batches(decoder, clips):
    """Padding moves no logit; a reply can be taken up halfway; no clip and two clips work too."""

    def request(n_words, *numbers):
        content = [*(open_media(clips / f"{n}.wav") for n in numbers), {"type": "text", "text": "so " * n_words}]
        return {"messages": [{"role": "user", "content": content}], "max_tokens": 3}

    def logits(batch):
        """Of the first token, in any order of decoding."""
        steps = []
        with decoder.network.get_output_embeddings().register_forward_hook(lambda *call: steps.append(call[-1][:, -1])):
            decoder.complete([{**request, "max_tokens": 1} for request in batch])
        return torch.cat(steps).sort(dim=0).values

    batch = [request(20, 0), request(14, 23), request(18, 2, 4), request(30, 1)]
    alone = torch.cat([logits([request]) for request in batch]).sort(dim=0).values
    assert torch.allclose(logits(batch), alone, atol=1e-4)
    low, unheard, high, *_ = decoder.complete([batch[0], request(16), *batch[1:]])
    assert (low[:2], high[:2]) == (("low", "complete"), ("high", "complete")) and unheard.status != "failed"
    begun = tuple(decoder.tokenizer.encode("high", add_special_tokens=False))
    assert decoder._finish([_Draft(batch[0], begun), _Draft(batch[3], begun)])[1][:2] == high[:2]
