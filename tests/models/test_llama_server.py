"""A real llama-server, with a tiny random model and audio projector. This tests the protocol, not listening."""

import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

import gguf
import numpy as np
import pytest

import mixlab
from mixlab import MixlabWarning, ModelError
from mixlab.models.media import open_media
from tests.running.benchmarks import write_questions, write_tone

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server (conda-forge's llama.cpp)")
WIDTH, KEY = 32, "sk-made-up-for-a-test"


def save(writer, shapes, **tensors):
    random = np.random.default_rng(0)
    for name, values in ({name: random.normal(0, 0.2, shape) for name, shape in shapes.items()} | tensors).items():
        is_kernel = "conv" in name and name.endswith("weight")
        writer.add_tensor(name, values.astype(np.float16 if is_kernel else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(path):
    """It reads bytes, and writes the letters A and B without end."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))])
    writer.add_token_types([gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256])
    writer.add_chat_template("{% for message in messages %}{{ message['content'] }}\n{% endfor %}")
    layers = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    shapes = {f"blk.0.{layer}.weight": (WIDTH, WIDTH) for layer in layers}
    shapes |= {f"{norm}.weight": WIDTH for norm in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm")}
    output = np.zeros((259, WIDTH))
    output[3 + ord("A")], output[3 + ord("B")] = 1, -1
    save(writer, shapes | {"token_embd.weight": (259, WIDTH)}, **{"output.weight": output})


def write_projector(path):
    """Of Qwen2-Audio's kind: Whisper's encoder, then a linear layer."""
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_audio_encoder(True)
    writer.add_clip_projector_type("qwen2a")
    writer.add_audio_embedding_length(WIDTH)
    writer.add_audio_feed_forward_length(WIDTH)
    writer.add_audio_projection_dim(WIDTH)
    writer.add_audio_block_count(1)
    writer.add_audio_head_count(1)
    writer.add_audio_num_mel_bins(128)
    writer.add_audio_attention_layernorm_eps(1e-5)
    layers = [*(f"a.blk.0.{n}" for n in ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down")), "mm.a.fc"]
    norms = ["a.blk.0.ln1", "a.blk.0.ln2", "a.post_ln"]
    shapes = {f"{layer}.weight": (WIDTH, WIDTH) for layer in layers} | {f"{norm}.weight": WIDTH for norm in norms}
    shapes |= {f"{name}.bias": WIDTH for name in (*layers, *norms) if not name.endswith("attn_k")}
    shapes |= {"a.conv1d.1.weight": (WIDTH, 128, 3), "a.conv1d.2.weight": (WIDTH, WIDTH, 3)}
    shapes |= {"a.conv1d.1.bias": (WIDTH, 1), "a.conv1d.2.bias": (WIDTH, 1), "a.position_embd.weight": (1500, WIDTH)}
    save(writer, shapes)


@contextmanager
def llama_server(folder, *options):
    write_model(folder / "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = ["llama-server", "-m", folder / "model.gguf", "--host", "127.0.0.1", "--port", port, "--api-key", KEY]
    log = folder / "server.log"
    with log.open("w") as file, subprocess.Popen([*command, "-t", "1", *options], stdout=file, stderr=file) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None, log.read_text()[-2000:]
                try:
                    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/health")
                    break
                except OSError:
                    time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def request(*parts):
    return {"messages": [{"role": "user", "content": [*parts, {"type": "text", "text": "Which?"}]}], "max_tokens": 2}


def test_it_takes_our_audio_whole_and_streamed_and_its_errors_are_understood(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    write_projector(tmp_path / "projector.gguf")
    write_tone(tmp_path / "a.flac", 440, rate=48_000, channels=2)
    write_tone(tmp_path / "b.mp3", 880)
    questions, clip = write_questions(tmp_path, [["a.flac"], ["b.mp3"]]), open_media(tmp_path / "a.flac")
    with llama_server(tmp_path, "--mmproj", tmp_path / "projector.gguf") as url:
        served = mixlab.load_model("tiny", base_url=url, api_key_env="OPENAI_API_KEY", workers=2)
        with pytest.warns(MixlabWarning, match="cut off"):
            run = mixlab.run(questions, served, conditions=["original", "no-audio"], max_tokens=2)
        streamed = mixlab.load_model("tiny", base_url=url, api_key_env="OPENAI_API_KEY", extra_body={"stream": True})
        assert streamed.complete([request(clip)]) == served.complete([request(clip)])
        (too_long,) = served.complete([request({"type": "text", "text": "a" * 5000})])
        with pytest.raises(ModelError, match="No key was sent"):
            mixlab.load_model("tiny", base_url=url).complete([request()])
    assert all(set(row["reply"]) <= set("AB") and row["status"] == "cut off" for row in run.rows["original"])
    with_audio, without = run.summary["input_tokens"]
    assert with_audio / 2 >= without + 750
    assert too_long.status == "failed" and "context" in too_long.text


def test_without_a_projector_the_run_stops_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with llama_server(tmp_path) as url, pytest.raises(ModelError, match=r"mmproj.*takes audio"):
        mixlab.run(write_questions(tmp_path, 30), mixlab.load_model("tiny", base_url=url, api_key_env="OPENAI_API_KEY"))
