import math

import pandas as pd
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from mixlab.audits.perceptual_index import check_probe, perceptual_index
from mixlab.choice.demo import demo_questions
from mixlab.choice.loading import write_questions
from mixlab.cli.main import main
from mixlab.io.errors import InputError, MixlabWarning, ModelError
from mixlab.models import likelihoods
from mixlab.models.loading import load_pretrained
from mixlab.models.text_probe import TextProbe, causal_pairs

pytestmark = pytest.mark.slow

WORDS = ["<pad>", "<s>", "</s>", "?", "gui", "tar", "guitar", *"abcdefghijklm"]
REQUESTS = [("a b c d e", [" f", " f g h", " i j"]), ("a b " + "k l m " * 16, [" a", " b", " c d"]), ("m", [" a b"])]
SIZES = {"vocab_size": len(WORDS), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.5}
LLAMA = {**LAYERS, "intermediate_size": 32, "num_key_value_heads": 2}
TINY = {
    "qwen2": LLAMA,
    "mistral": {**LLAMA, "sliding_window": 8},
    "gpt2": LAYERS,
    "bloom": LAYERS,
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
    "bart": {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8},
}


def toy_tokenizer(template="<s> $A"):
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.post_processor = processors.TemplateProcessing(single=template, special_tokens=[("<s>", 1), ("</s>", 2)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")


def tiny(folder, kind, settings, seed=0):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **settings)
    loader = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    network = loader.from_config(config).eval()
    network.save_pretrained(folder)
    return network


def probe_of(folder, kind="gpt2", **options):
    probe = TextProbe(folder, **options)
    probe._tokenizer = toy_tokenizer("$A </s>" if kind == "t5" else "<s> $A")
    return probe


def by_hand(network, tokenizer, prompt, ending):
    """One full pass for one option."""
    target = tokenizer(ending, add_special_tokens=False)["input_ids"]
    with torch.inference_mode():
        if network.config.is_encoder_decoder:
            labels = [token for token in tokenizer("")["input_ids"] if token == tokenizer.bos_token_id] + target
            logits = network(torch.tensor([tokenizer(prompt)["input_ids"]]), labels=torch.tensor([labels])).logits[0]
        else:
            logits = network(torch.tensor([tokenizer(prompt + ending)["input_ids"]])).logits[0, :-1]
    return logits[-len(target) :].double().log_softmax(-1)[range(len(target)), target].tolist()


@pytest.mark.parametrize("kind", TINY)
def test_values_equal_one_pass_per_option_at_any_batch_size(tmp_path, kind):
    network = tiny(tmp_path / kind, kind, TINY[kind])
    for size in (1, 16):
        probe = probe_of(tmp_path / kind, kind, batch_size=size, store=tmp_path / f"{size}.jsonl")
        for (prompt, endings), reply in zip(REQUESTS, probe(REQUESTS), strict=True):
            for ending, values in zip(endings, reply, strict=True):
                assert values == pytest.approx(by_hand(network, probe._tokenizer, prompt, ending), abs=1e-3)
    if kind in ("qwen2", "gpt2", "bloom"):
        assert (probe._scorer.func is likelihoods.causal_shared) == (kind != "bloom")


def test_half_precision_is_stored_apart(tmp_path):
    tiny(tmp_path / "model", "qwen2", LLAMA)
    full, half = (probe_of(tmp_path / "model", dtype=name)(REQUESTS)[0][1] for name in ("float32", "bfloat16"))
    assert half != full and half == pytest.approx(full, abs=0.5)


def test_a_token_across_the_boundary_is_split():
    assert causal_pairs(toy_tokenizer(), "gui", ["tar"]) == [((1, 4), (5,))]


@pytest.mark.parametrize(("template", "start"), [("<s> $A", (1,)), ("<s> $A </s>", (1,)), ("$A", ())])
def test_one_start_token_where_the_model_uses_one(template, start):
    tokenizer = toy_tokenizer(template)
    tokenizer.chat_template = "<s> {{ messages[0]['content'] }}"
    assert causal_pairs(tokenizer, "a", [" b"]) == [((*start, 7), (8,))]


def test_an_interrupted_run_resumes_and_models_keep_apart(tmp_path, monkeypatch):
    for seed in (0, 1):
        tiny(tmp_path / str(seed), "gpt2", LAYERS, seed)
    shared, batches = likelihoods.causal_shared, []

    def interrupted_once(network, pairs):
        batches.append(pairs)
        if len(batches) == 3:
            raise KeyboardInterrupt
        return shared(network, pairs)

    monkeypatch.setattr(likelihoods, "causal_shared", interrupted_once)
    settings = {"batch_size": 1, "store": tmp_path / "store.jsonl"}
    with pytest.raises(KeyboardInterrupt):
        probe_of(tmp_path / "0", **settings)(REQUESTS)
    first = probe_of(tmp_path / "0", **settings)(REQUESTS)
    assert len(batches) == 4 and first != probe_of(tmp_path / "1", **settings)(REQUESTS)


def test_what_cannot_be_scored_is_refused(tmp_path):
    tiny(tmp_path / "gpt2", "gpt2", {**LAYERS, "n_positions": 16})
    for request, message in ((("a", [" "]), "no token to score"), (("a " * 20, [" b"]), "longer than the 16 tokens")):
        with pytest.raises(InputError, match=message):
            probe_of(tmp_path / "gpt2")([request])
    tiny(tmp_path / "bert", "bert", {**LAYERS, "intermediate_size": 8})
    with pytest.raises(ModelError, match="reads ahead"):
        probe_of(tmp_path / "bert")(REQUESTS)


def test_a_real_causal_model_gives_the_chapters_odds_and_fails_the_letter_check(hub_model):
    model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    network = load_pretrained("AutoModelForCausalLM", model, dtype=torch.float32)
    question, options = "Which instrument starts the piece?", ["acoustic guitar", "synthesizer", "rueful tune"]
    tokenizer, probe = load_pretrained("AutoTokenizer", model), TextProbe(model)
    key, *others = (sum(by_hand(network, tokenizer, f"Question: {question}\nAnswer:", f" {o}")) for o in options)
    odds = perceptual_index(question, options[0], options[1:], model=probe, variant="text-sum")
    assert odds == pytest.approx(sum(math.exp(other - key) for other in others), rel=1e-3)
    with pytest.warns(MixlabWarning, match="says nothing"):
        check_probe(probe, model)


def test_a_real_encoder_decoder_finds_the_planted_leaks(hub_model, tmp_path, capsys):
    questions = demo_questions()[0]
    write_questions(tmp_path / "q.jsonl", questions)
    paths = ["--questions", str(tmp_path / "q.jsonl"), "--out", str(tmp_path / "a.csv")]
    assert main(["audit", *paths, "--model", hub_model("google/flan-t5-small"), "--resamples", "200"]) == 0
    index = pd.read_csv(tmp_path / "a.csv")["perceptual_index"].groupby(questions["category"]).mean()
    assert index["planted leak"] < 0.5 < index["sound"]
    assert "says nothing" not in capsys.readouterr().err
