"""Tiny checkpoints of each family's real classes, trained for a moment to tell a low tone from a high one.

They are fixtures, and say nothing of any real model. The chat template is made up. Processors lack their image and
video parts. `shrunken` instead keeps a real checkpoint's files, and makes only its weights up.
"""

import base64
import json
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers as t
from safetensors.torch import load_file, save_file
from sklearn.linear_model import Ridge

from mixlab.choice.benchmark import QUESTION_TEMPLATE
from mixlab.models.families import FAMILIES
from mixlab.models.media import as_wav

TONES = {"low": range(100, 1000, 50), "high": range(2000, 6000, 200)}  # their partials, in Hz
ROLES = {"audio": 2, "audio_bos": 3, "audio_eos": 4, "image": 5, "video": 6, "vision_bos": 7, "vision_eos": 8}
ROLES |= {"boa": 3, "eoa": 4, "boi": 7, "eoi": 8}
WORDS = ["<end>", "<unk>", "<a>", "<a_in>", "<a_out>", "<i>", "<v>", "<v_in>", "<v_out>", "<reply>", *TONES]
TEMPLATE = (
    "{% for m in messages %}{% for p in m['content'] %}"
    "{% if p['type'] == 'audio' %}AUDIO{% else %}{{ p['text'] }}{% endif %} {% endfor %}{% endfor %}<reply>"
)
QUESTION = QUESTION_TEMPLATE.format(question="Is tone 7 very deep?", options="(A) low\n(B) high")
BARE, FRAMED = TEMPLATE.replace("AUDIO", "<a>"), TEMPLATE.replace("AUDIO", "<a_in><a><a_out>")
TEXT = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 2, "tie_word_embeddings": False}
ENDS = {"pad_token_id": 0, "eos_token_id": 0, "bos_token_id": 1}
QWEN2, GEMMA = {**TEXT, "model_type": "qwen2"}, {**TEXT, **ENDS, "head_dim": 16, "layer_types": ["full_attention"]}
ENCODER = {"hidden_size": 20, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
WHISPER = {"d_model": 20, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
WINDOW = {"max_source_positions": 200}  # 4 s in place of 30


def sound(partials, seconds, seed):
    """A tone at 16 kHz, over enough noise to hide that of 16-bit files."""
    times = np.arange(round(seconds * 16_000)) / 16_000
    noise = np.random.default_rng(seed).standard_normal(len(times))
    return (0.04 * np.sin(2 * np.pi * np.outer(partials, times)).sum(axis=0) + 0.002 * noise).astype(np.float32)


def tokenizer(words=WORDS):
    vocabulary = {word: number for number, word in enumerate([*words, *(f"w{n}" for n in range(63 - len(words)))])}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<unk>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    roles = {f"{role}_token": words[number] for role, number in ROLES.items()}
    return t.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<end>", pad_token="<end>", unk_token="<unk>", extra_special_tokens=roles
    )


def whisper(seconds=4):
    return t.WhisperFeatureExtractor(feature_size=128, chunk_length=seconds)


def qwen2_audio(_folder):
    audio = {**WHISPER, **WINDOW, "model_type": "qwen2_audio_encoder"}
    config = t.Qwen2AudioConfig(audio_config=audio, text_config=dict(QWEN2), audio_token_index=2)
    return t.Qwen2AudioForConditionalGeneration(config), t.Qwen2AudioProcessor(whisper(), tokenizer(), FRAMED)


def audioflamingo3(_folder):
    audio = {**ENCODER, **WINDOW, "model_type": "audioflamingo3_encoder"}
    config = t.AudioFlamingo3Config(audio_config=audio, text_config=dict(QWEN2), audio_token_id=2)
    processor = t.AudioFlamingo3Processor(whisper(), tokenizer(), BARE, "<a>")
    return t.AudioFlamingo3ForConditionalGeneration(config), processor


def musicflamingo(_folder):
    audio = {**ENCODER, **WINDOW, "model_type": "audioflamingo3_encoder"}
    ids = {"audio_token_id": 2, "audio_bos_token_id": 3, "audio_eos_token_id": 4}
    config = t.MusicFlamingoConfig(audio_config=audio, text_config=dict(QWEN2), **ids)
    processor = t.MusicFlamingoProcessor(whisper(), tokenizer(), BARE, *WORDS[2:5])
    return t.MusicFlamingoForConditionalGeneration(config), processor


def glmasr(_folder):
    audio = {**ENCODER, "hidden_size": 16, "intermediate_size": 64}
    config = t.GlmAsrConfig(audio_config=audio, text_config=TEXT | ENDS, audio_token_id=2, tie_word_embeddings=False)
    return t.GlmAsrForConditionalGeneration(config), t.GlmAsrProcessor(whisper(), tokenizer(), BARE, "<a>")


def omni(name, text, audio, vision, ids):
    """The whole model, as its makers save it, of which mixlab loads the Thinker."""
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    vision |= {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    thinker = {"text_config": {**TEXT, **text, "rope_parameters": rope}, "vision_config": vision}
    thinker |= {"audio_config": {**WHISPER, **audio, "output_dim": 32}, "audio_end_token_id": 4}
    thinker |= {f"{role}_token_{ids}": ROLES[role] for role in ("audio", "image", "video")}
    thinker |= {"audio_start_token_id": 3, "vision_start_token_id": 7}
    config = getattr(t, f"{name}Config")(thinker_config=thinker, enable_audio_output=False)
    processor = getattr(t, f"{name}Processor")(None, None, whisper(), tokenizer(), FRAMED)
    return getattr(t, f"{name}ForConditionalGeneration")(config), processor


def qwen2_5_omni(_folder):
    return omni("Qwen2_5Omni", {}, {}, {}, "index")


def qwen3_omni_moe(_folder):
    experts = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8}
    return omni("Qwen3OmniMoe", experts, {"downsample_hidden_size": 4}, {"deepstack_visual_indexes": [0]}, "id")


def gemma3n(_folder):
    text = {**GEMMA, "vocab_size_per_layer_input": 60, "hidden_size_per_layer_input": 4, "laurel_rank": 4}
    text |= {"num_kv_shared_layers": 0, "altup_num_inputs": 2, "activation_sparsity_pattern": [0.0]}
    audio = {"vocab_size": 2, "vocab_offset": 62, "hidden_size": 16, "sscp_conv_channel_size": (4, 4)}
    audio |= {"conf_num_attention_heads": 2, "conf_num_hidden_layers": 1}
    vision = {"vocab_size": 2, "vocab_offset": 60, "hidden_size": 8}
    ids = {"audio_token_id": 2, "image_token_id": 5, "audio_soft_tokens_per_image": 12, "tie_word_embeddings": False}
    config = t.Gemma3nConfig(text_config=text, vision_config=vision, audio_config=audio, **ids)
    processor = t.Gemma3nProcessor(t.Gemma3nAudioFeatureExtractor(), None, tokenizer(), BARE, audio_seq_length=12)
    return t.Gemma3nForConditionalGeneration(config), processor


GEMMA_IDS = {"audio_token_id": 2, "image_token_id": 5, "video_token_id": 6, "tie_word_embeddings": False}


def gemma4(_folder):
    text = {**GEMMA, "vocab_size_per_layer_input": 64, "hidden_size_per_layer_input": 4, "global_head_dim": 16}
    audio = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "output_proj_dims": 16}
    config = t.Gemma4Config(text_config=text, audio_config=audio | {"subsampling_conv_channels": (16, 4)}, **GEMMA_IDS)
    processor = t.Gemma4Processor(t.Gemma4AudioFeatureExtractor(feature_size=16), None, tokenizer(), None, BARE)
    return t.Gemma4ForConditionalGeneration(config), processor


def gemma4_unified(_folder):
    config = t.Gemma4UnifiedConfig(text_config={**GEMMA, "global_head_dim": 16}, audio_config={}, **GEMMA_IDS)
    processor = t.Gemma4UnifiedProcessor(t.Gemma4UnifiedAudioFeatureExtractor(), None, tokenizer(), None, BARE)
    return t.Gemma4UnifiedForConditionalGeneration(config), processor


def inkling_mm_model(_folder):
    text = {**TEXT, **ENDS, "head_dim": 16, "swa_num_attention_heads": 2, "swa_num_key_value_heads": 2}
    text |= {"swa_head_dim": 16, "mlp_layer_types": ["dense"], "logits_mup_width_multiplier": 1.0}
    audio = {"mel_vocab_size": 16, "text_hidden_size": 32}
    vision = {"text_hidden_size": 32, "patch_size": 4, "hidden_size": 8, "num_hidden_layers": 1}
    config = t.InklingConfig(text_config=text, audio_config=audio, vision_config=vision, audio_token_id=2)
    processor = t.InklingProcessor(t.InklingFeatureExtractor(), None, tokenizer(), BARE)
    return t.InklingForConditionalGeneration(config), processor


def dots3_note(_folder):
    text = {**TEXT, **ENDS, "kv_lora_rank": 16, "q_lora_rank": 16, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8}
    text |= {"v_head_dim": 16, "index_head_dim": 16, "index_n_heads": 2, "mlp_layer_types": ["dense"]}
    audio = {**ENCODER, "hidden_size": 16, "downsample_hidden_size": 4, "adapter_input_size": 16, "adapter_out_dim": 32}
    vision = {**ENCODER, "hidden_size": 16, "mlp_layer_types": ["dense"], "adapter_in_dim": 16, "adapter_out_dim": 32}
    config = t.Dots3NoteConfig(text_config=text, audio_config=audio, vision_config=vision, audio_token_id=2)
    words = [*WORDS[:2], "<|audio_comp_pad|>", *WORDS[3:], "<|imgpad|>", "<|video_pad|>"]
    extractor, template = t.Dots3NoteFeatureExtractor(chunk_length=4), TEMPLATE.replace("AUDIO", words[2])
    return t.Dots3NoteForConditionalGeneration(config), t.Dots3NoteProcessor(
        None, tokenizer(words), None, extractor, template
    )


def voxtral(folder):
    """With Mistral's own tokenizer and template, and a vocabulary of bytes and the two answers."""
    names = dict(enumerate(["<unk>", "<s>", "</s>", "[INST]", "[/INST]"]))
    names |= {5: "[AVAILABLE_TOOLS]", 6: "[/AVAILABLE_TOOLS]", 7: "[TOOL_RESULTS]", 8: "[/TOOL_RESULTS]"}
    names |= {9: "[TOOL_CALLS]", 17: "[SYSTEM_PROMPT]", 18: "[/SYSTEM_PROMPT]", 19: "[TOOL_CONTENT]"}
    names |= {14: "[PREFIX]", 15: "[MIDDLE]", 16: "[SUFFIX]"}
    names |= {11: "<pad>", 24: "[AUDIO]", 25: "[BEGIN_AUDIO]", 34: "[TRANSCRIBE]"}
    special = [{"rank": n, "token_str": names.get(n, f"<SPECIAL_{n}>"), "is_control": True} for n in range(40)]
    pieces = [*(bytes([n]) for n in range(256)), *(word.encode() for word in TONES)]
    vocabulary = [
        {"rank": n, "token_bytes": base64.b64encode(p).decode(), "token_str": None} for n, p in enumerate(pieces)
    ]
    sizes = {"num_vocab_tokens": 258, "default_vocab_size": 298, "default_num_special_tokens": 40}
    mels = {"num_mel_bins": 128, "hop_length": 160, "window_size": 400}
    tekken = {
        "config": {"pattern": r"\w+|\W", "version": "v7", **sizes},
        "vocab": vocabulary,
        "special_tokens": special,
    }
    tekken["audio"] = {
        "sampling_rate": 16_000,
        "frame_rate": 12.5,
        "chunk_length_s": 30.0,
        "audio_encoding_config": mels,
    }
    folder.mkdir()
    (folder / "tekken.json").write_text(json.dumps(tekken))
    audio = {**ENCODER, "intermediate_size": 80}
    config = t.VoxtralConfig(audio_config=audio, text_config={**TEXT, "vocab_size": 298}, audio_token_id=24)
    processor = t.VoxtralProcessor(whisper(30), t.MistralCommonBackend.from_pretrained(folder))
    return t.VoxtralForConditionalGeneration(config), processor


BUILDERS = [qwen2_audio, audioflamingo3, musicflamingo, glmasr, qwen2_5_omni, qwen3_omni_moe, voxtral]
BUILDERS += [gemma3n, gemma4, gemma4_unified, inkling_mm_model, dots3_note]


def trained(build, folder, monkeypatch):
    """Save a trained checkpoint in `folder`, and return its network."""
    family, from_config = FAMILIES[build.__name__], t.AutoModel.from_config

    def tower(config, **options):  # Gemma 3n's needs timm
        return torch.nn.Identity() if config.model_type == "gemma3n_vision" else from_config(config, **options)

    if "timm" in family.needs:
        monkeypatch.setattr(t.AutoModel, "from_config", tower)
        monkeypatch.setitem(FAMILIES, build.__name__, family._replace(needs=()))
    torch.manual_seed(0)
    with monkeypatch.context() as patch:
        patch.setattr(t.ProcessorMixin, "check_argument_for_proper_class", lambda *_: None)
        whole, processor = build(folder)
    _train(getattr(whole, "thinker", whole), processor, family)
    whole.save_pretrained(folder)
    parts = [name for name in processor.get_attributes() if getattr(processor, name) is not None]
    with monkeypatch.context() as patch:
        patch.setattr(type(processor), "get_attributes", classmethod(lambda _: parts))
        processor.save_pretrained(folder)
    return whole


def _train(network, processor, family):
    """Fit the output layer to the states of a random network, which unlike gradient descent cannot stall.

    The tones go straight to the processor as arrays at 16 kHz, so that no fault of mixlab's is learnt.
    """
    conversations, answers = [], []
    for number in range(12):
        seconds, n_words = 1.0 + 0.025 * number, 12 + 7 * number % 30
        for word, partials in TONES.items():
            tone = sound(partials, seconds, seed=100 + number)
            audio = (
                {"audio": tone} if family.takes_arrays else {"base64": base64.b64encode(as_wav(tone, 16_000)).decode()}
            )
            content = [
                {"type": "audio", **audio},
                {"type": "text", "text": QUESTION if number % 2 else "so " * n_words},
            ]
            conversations.append([{"role": "user", "content": content}])
            answers.append(processor.tokenizer.encode(word, add_special_tokens=False))
    padding = {"text_kwargs": {"padding": True, "padding_side": "left"}}
    inputs = dict(
        processor.apply_chat_template(
            conversations, tokenize=True, return_dict=True, return_tensors="pt", processor_kwargs=padding
        )
    )
    answers = torch.tensor(answers)
    for name in inputs.keys() & {"input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids"}:
        last = answers if name == "input_ids" else torch.full_like(answers, name == "attention_mask")
        inputs[name] = torch.cat([inputs[name], last], dim=1)
    targets = torch.cat([answers, torch.full_like(answers, processor.tokenizer.eos_token_id)], dim=1)
    for name, weights in network.named_parameters():
        if weights.ndim > 1 and "embed_positions" not in name:  # at their usual start the audio is too faint to fit
            gain = 0.3 if re.search(r"\.[qk]_", name) else 2.0 if "audio" in name else 1.0
            weights.data.normal_(std=gain / weights[0].numel() ** 0.5)
        elif name.endswith("q_norm.weight"):
            weights.data *= 0.05  # attention that is nearly even cannot miss the audio
    head, states = network.get_output_embeddings(), []
    with torch.no_grad(), head.register_forward_pre_hook(lambda _, given: states.append(given[0][:, -2:])):
        network.eval()(**inputs, use_cache=False)
    wanted = 10.0 * torch.nn.functional.one_hot(targets.flatten(), head.out_features)
    fit = Ridge(alpha=0.1, fit_intercept=False).fit(states[0].flatten(0, 1), wanted)
    head.weight.data = torch.tensor(fit.coef_, dtype=torch.float32).contiguous()


OMNI, QWEN2_AUDIO = "Qwen2.5-Omni-7B", "Qwen2-Audio-7B-Instruct"


def real_files(shared, name, folder):
    """All that a real checkpoint holds but its weights."""
    with tarfile.open(shared / "data/checkpoints/qwen.tar.xz") as archive, tempfile.TemporaryDirectory() as unpacked:
        archive.extractall(unpacked, filter="data")
        for part in ("qwen-bpe", name):
            shutil.copytree(Path(unpacked, part), folder, dirs_exist_ok=True)
    return folder


def shrunken(shared, name, folder):
    """A real checkpoint with one narrow layer of random weights in each part, under the real weights' names."""
    config = json.loads((real_files(shared, name, folder) / "config.json").read_text())
    inner = config.get("thinker_config", config)
    inner["text_config"] |= {key: size for key, size in TEXT.items() if key != "vocab_size"}
    inner["audio_config"] |= WHISPER
    if name == OMNI:
        inner["text_config"]["rope_scaling"]["mrope_section"] = [2, 3, 3]
        inner["audio_config"] |= {"output_dim": 32, "num_hidden_layers": 1}
        inner["vision_config"] |= {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
        inner["vision_config"] |= {"out_hidden_size": 32}
    (folder / "config.json").write_text(json.dumps(config))
    loaded = t.AutoConfig.from_pretrained(folder)
    torch.manual_seed(0)
    network = getattr(t, FAMILIES[config["model_type"]].class_name)(getattr(loaded, "thinker_config", loaded))
    with tempfile.TemporaryDirectory() as saved:
        network.to(torch.bfloat16).save_pretrained(saved)
        prefix = "thinker." if name == OMNI else ""
        weights = {prefix + key: value for key, value in load_file(Path(saved, "model.safetensors")).items()}
    index = folder / "model.safetensors.index.json"
    shard_of = json.loads(index.read_text())["weight_map"]
    weights |= {key: torch.zeros(1) for key in shard_of if key.startswith(("talker.", "token2wav."))}
    shard_of = {key: shard_of[key] for key in weights}  # fails at a name that the real checkpoint lacks
    for shard in set(shard_of.values()):
        save_file({key: value for key, value in weights.items() if shard_of[key] == shard}, folder / shard)
    size = sum(value.nbytes for value in weights.values())
    index.write_text(json.dumps({"metadata": {"total_size": size}, "weight_map": shard_of}))
    return folder
