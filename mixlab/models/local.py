"""Models that transformers runs in this process: audio-language models, text-only ones, and Whisper before either."""

import json
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from mixlab.io.errors import InputError, ModelError
from mixlab.io.files import read_text
from mixlab.models.audio_tools import transcriber
from mixlab.models.chat import Hearing, Reply, Request, System, as_reply
from mixlab.models.loading import best_device, load_pretrained, loading, model_revision, versions
from mixlab.models.media import joined, media_of, text_of

AUDIO_RATE = 16_000  # of every family below; checked against the model's own extractor on loading


class Family(NamedTuple):
    """A family's class in transformers, the seconds that it hears, and whether it takes several clips and images."""

    class_name: str
    max_seconds: float | None
    is_omni: bool = False


# By the model type in config.json. An Omni model's Thinker has an ordinary generate: it neither speaks, nor returns a
# tuple, nor ignores max_new_tokens. Audio Flamingo Next is reported to load as Music Flamingo.
_QWEN25 = Family("Qwen2_5OmniThinkerForConditionalGeneration", 300.0, True)
_QWEN3 = Family("Qwen3OmniMoeThinkerForConditionalGeneration", None, True)
FAMILIES = {
    **{"qwen2_5_omni": _QWEN25, "qwen2_5_omni_thinker": _QWEN25},
    **{"qwen3_omni_moe": _QWEN3, "qwen3_omni_moe_thinker": _QWEN3},
    "qwen2_audio": Family("Qwen2AudioForConditionalGeneration", 30.0),
    "audioflamingo3": Family("AudioFlamingo3ForConditionalGeneration", 600.0),
    **dict.fromkeys(("musicflamingo", "audioflamingonext"), Family("MusicFlamingoForConditionalGeneration", 1200.0)),
}
_TRANSCRIPT = 'A speech recogniser heard this in the recording: "{}"\n\n'


def local_chat(model: str) -> System:
    """A hub id or a folder, decoded greedily and one request at a time, so that no reply depends on its batch."""
    if "kimi-audio" in model.lower():
        raise ModelError(
            f"transformers has no class for {model!r}. Serve it with vLLM, "
            "then use --backend openai --base-url http://localhost:8000/v1"
        )
    revision, config = model_revision(model), _config(model)
    family = FAMILIES.get(config.get("model_type", ""))
    if family is None and (config.get("model_type") == "whisper" or any("audio" in key for key in config)):
        raise ModelError(
            f"{model!r} is a {config.get('model_type')} model; this back end runs {', '.join(FAMILIES)} and text "
            "models. Serve it with vLLM, wrap it in a function, or for Whisper use --transcriber"
        )
    dtype = "float32" if best_device() == "cpu" else "auto"
    if family:
        load = cache(partial(_load_audio_model, model, family, dtype))
    else:
        load = cache(partial(_load_text_model, model, bool(config.get("is_encoder_decoder")), dtype))

    def complete(request: Request) -> Reply:
        prepare, tokenizer, network = load()
        return _generate(network, tokenizer, prepare(request), request["max_tokens"])

    identity = {"backend": "transformers", "model": model, "revision": revision, "dtype": dtype, "batch_size": 1}
    hearing = Hearing(AUDIO_RATE, True, family.max_seconds) if family else Hearing(0)
    return System(identity, lambda batch: list(map(complete, batch)), hearing=hearing)


def _config(model: str) -> dict[str, Any]:
    import huggingface_hub

    with loading(model):
        if Path(model).is_dir():
            return dict(json.loads(read_text(Path(model, "config.json"))))
        path = huggingface_hub.hf_hub_download(model, "config.json", revision=model_revision(model))
        return dict(json.loads(read_text(path)))


Loaded = tuple[Callable[[Request], Any], Any, Any]  # from a request to the network's inputs; tokenizer; network


def _load_network(class_name: str, model: str, dtype: str) -> Any:
    spread = {"device_map": "auto"} if best_device() != "cpu" and versions("accelerate") else {}
    logger = logging.getLogger("transformers")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it would list every weight of the Talker, which is left out on purpose
    try:
        network, report = load_pretrained(class_name, model, dtype=dtype, output_loading_info=True, **spread)
    finally:
        logger.setLevel(level)
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"{model!r} lacks {len(missing)} weights, such as {missing[0]}, which would be left random")
    return (network if spread else network.to(best_device())).eval()


def _load_text_model(model: str, is_encoder_decoder: bool, dtype: str) -> Loaded:
    tokenizer = load_pretrained("AutoTokenizer", model)
    network = _load_network("AutoModelForSeq2SeqLM" if is_encoder_decoder else "AutoModelForCausalLM", model, dtype)

    def prepare(request: Request) -> Any:
        messages = [{"role": message["role"], "content": text_of(message)} for message in request["messages"]]
        if tokenizer.chat_template:
            return tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
            )
        return tokenizer("\n\n".join(message["content"] for message in messages), return_tensors="pt", verbose=False)

    return prepare, tokenizer, network


def _load_audio_model(model: str, family: Family, dtype: str) -> Loaded:
    if family.is_omni and not versions("torchvision"):
        raise ModelError(f"the processor of {model!r} needs torchvision, even for audio: pip install torchvision")
    processor = load_pretrained("AutoProcessor", model)
    if (rate := processor.feature_extractor.sampling_rate) != AUDIO_RATE:
        raise ModelError(f"{model!r} hears at {rate} Hz, where its family hears at {AUDIO_RATE}; wrap it in a function")
    network = _load_network(family.class_name, model, dtype)
    return partial(_audio_inputs, processor, family), processor.tokenizer, network


def _audio_inputs(processor: Any, family: Family, request: Request) -> Any:
    """Processors take an array as it is, so it is made mono, resampled and cut here."""
    clips, images = media_of(request, "audio"), media_of(request, "image")
    if images and not family.is_omni:
        raise InputError("this is an image, and the model takes only audio", images[0].name)
    groups = [[clip] for clip in clips] if family.is_omni or not clips else [clips]
    end = round(family.max_seconds * AUDIO_RATE) if family.max_seconds else None
    arrays = [joined(own, rate=AUDIO_RATE, mono=True).samples[:end] for own in groups]
    # A checkpoint can set a shorter limit than its family's, and its processor would cut without a word.
    own_limit = getattr(processor, "max_audio_len", None) or processor.feature_extractor.chunk_length
    if end and any(len(array) > own_limit * AUDIO_RATE for array in arrays):
        raise InputError(f"longer than the {own_limit:g} s that this checkpoint's processor keeps", clips[0].name)
    parts: list[dict[str, Any]] = [{"type": "audio", "audio": array} for array in arrays]
    parts += [{"type": "image", "path": image.name} for image in images]
    messages = [{"role": m["role"], "content": [{"type": "text", "text": text_of(m)}]} for m in request["messages"]]
    messages[-1]["content"][:0] = parts
    return processor.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


def _generate(network: Any, tokenizer: Any, inputs: Mapping[str, Any], max_tokens: int) -> Reply:
    import torch

    moved = {name: value.to(network.device) if torch.is_tensor(value) else value for name, value in inputs.items()}
    moved |= {n: v.to(network.dtype) for n, v in moved.items() if torch.is_tensor(v) and v.is_floating_point()}
    # A Thinker loaded alone may not know the token that ends a turn, and would then write to the limit.
    ends = network.generation_config.eos_token_id
    stops = sorted({tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None})
    settings = {"max_new_tokens": max_tokens, "do_sample": False, "num_beams": 1, "eos_token_id": stops}
    try:
        output = network.generate(**moved, **settings, pad_token_id=stops[0])[0].tolist()
    except (RuntimeError, IndexError, ValueError) as error:  # out of memory, or a prompt past the model's length
        return Reply(f"{type(error).__name__}: {str(error)[:300]}", "failed")
    n_input = moved["input_ids"].shape[1]
    tokens = output[1 if network.config.is_encoder_decoder else n_input :]
    reply = as_reply(tokenizer.decode(tokens, skip_special_tokens=True), "stop" if tokens[-1] in stops else "length")
    return reply._replace(input_tokens=n_input, output_tokens=len(tokens))


def cascade(whisper: str, chat: System) -> System:
    """`chat`, given Whisper's transcript in place of the audio."""
    transcribe, lock = transcriber(whisper), threading.Lock()

    def as_text(request: Request) -> Request:
        if images := media_of(request, "image"):
            raise InputError("this is an image, which a transcriber cannot hear", images[0].name)
        with lock:
            heard = [transcribe(clip.audio(mono=True)).text for clip in media_of(request, "audio")]
        *earlier, last = request["messages"]
        text = "".join(map(_TRANSCRIPT.format, heard)) + text_of(last)
        return {**request, "messages": [*earlier, {"role": last["role"], "content": text}]}

    def complete(batch: Sequence[Request]) -> list[Reply]:
        return chat.complete(list(map(as_text, batch)))

    name = f"{Path(whisper).name} + {Path(chat.identity['model']).name}"
    stages = {"transcriber": [whisper, model_revision(whisper), _TRANSCRIPT], "reader": chat.identity}
    identity = {"backend": "cascade", "model": name, **stages}
    return replace(chat, identity=identity, complete=complete, hearing=Hearing(AUDIO_RATE, True))
