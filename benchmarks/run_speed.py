"""Request rate of mixlab run against a loopback server with a fixed latency, as a share of the ideal rate.

The server runs in its own process and reads every request. Beside mixlab, in the same run, the official client is
called in the usual way from a thread pool, encoding the clip for each request. mixlab checks and hashes every file
before its first request, so its rate is also given from that request on.
"""

import argparse
import base64
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import openai
import soundfile

from mixlab.evaluation.asking import run
from mixlab.evaluation.systems import load_model
from mixlab.models import media

INVENTORY = "1. speech | talk | 0-5\n2. music | piano | 0-10\n3. sound effect | dog | 2-3"


def serve(latency, ports):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            due = time.monotonic() + latency
            request = self.rfile.read(int(self.headers["Content-Length"]))
            text = INVENTORY if b"Make an inventory" in request[-2000:] else "{}"
            body = json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}).encode()
            time.sleep(max(0, due - time.monotonic()))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(256)
        ports.put(server.server_port)
        server.serve_forever()


def write_scenes(folder, n, rate):
    rng = np.random.default_rng(0)
    for i in range(n):
        soundfile.write(folder / f"{i}.wav", rng.integers(-3000, 3000, 10 * rate, np.int16), rate)
    rows = [json.dumps({"eid": str(i), "audio": f"{i}.wav", "sources": []}) for i in range(n)]
    (folder / "scenes.jsonl").write_text("\n".join(rows))
    return folder / "scenes.jsonl"


def plain_client(url, files, workers):
    client = openai.OpenAI(base_url=url, api_key="none")

    def ask(path):
        audio = {"data": base64.b64encode(path.read_bytes()).decode(), "format": "wav"}
        content = [{"type": "input_audio", "input_audio": audio}, {"type": "text", "text": "Describe."}]
        client.chat.completions.create(model="stand-in", messages=[{"role": "user", "content": content}])

    with ThreadPoolExecutor(workers) as pool:
        return len(list(pool.map(ask, files * 4)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=400)
    parser.add_argument("--rate", type=int, default=44_100)
    parser.add_argument("--workers", type=int, default=32)
    parser.add_argument("--latency", type=float, default=0.2)
    arguments = parser.parse_args()
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(arguments.latency, ports), daemon=True).start()
    url, ideal = f"http://127.0.0.1:{ports.get()}/v1", arguments.workers / arguments.latency
    encoded, encode = [], media.encode_part
    media.encode_part = lambda clip: encoded.append(time.perf_counter()) or encode(clip)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scenes = write_scenes(folder, arguments.scenes, arguments.rate)
        model = load_model("stand-in", base_url=url, workers=arguments.workers)
        ways = {
            "mixlab.run": lambda: run(scenes, model, folder / "p.jsonl", store=folder / "store").summary["requests"][0],
            "plain client": lambda: plain_client(url, sorted(folder.glob("*.wav")), arguments.workers),
        }
        for label, way in ways.items():
            start, cpu = time.perf_counter(), time.process_time()
            n = way()
            end, cost = time.perf_counter(), 1000 * (time.process_time() - cpu) / n
            share, steady = (n / (end - since) / ideal for since in (start, max(start, encoded[0])))
            print(f"{label}: {share:.1%} of the ideal, {steady:.1%} from the first, {cost:.1f} CPU ms each")
    print(f"mixlab encoded {len(encoded)} times for {arguments.scenes} clips; load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
