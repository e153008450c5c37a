import gzip
import json
import tracemalloc

import pytest

from mixlab.io import files, limits
from mixlab.io.errors import InputError, MixlabWarning
from mixlab.io.files import read_text
from mixlab.io.records import read_records

WESTERN = ["flûte", "it’s", "20 °C", "déjà vu à côté", "ação", "¿Qué?", "«Été»", "äöüß", "a\xa0b", "€3 …"]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        (" ".join(WESTERN), "cp1252"),
        ("déjà vu à côté", "cp1252"),
        ("пианино,скрипка", "cp1251"),
        ("ピアノとバイオリンの音が聞こえます", "shift_jis"),
        ("你听到了什么乐器", "gbk"),
    ],
)
def test_a_code_page_is_read_and_named(tmp_path, words, encoding):
    text = f"id,reply\n1,{words}\n2,{words}\n"
    (tmp_path / "r.csv").write_bytes(text.encode(encoding))
    with pytest.warns(MixlabWarning, match=r"r\.csv: its encoding was guessed to be \w+"):
        assert read_text(tmp_path / "r.csv") == text


@pytest.mark.parametrize("data", [*(words.encode("cp1252") for words in WESTERN), "é,".encode() + b"\xe9,"])
def test_a_guess_from_a_few_bytes_is_never_silent(tmp_path, data):
    (tmp_path / "r.csv").write_bytes(b"id,reply\n1," + data + b"\n2,dog\n")
    with pytest.warns(MixlabWarning, match="guessed.*save it as UTF-8"):
        assert read_text(tmp_path / "r.csv").endswith("\n2,dog\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("words", [*WESTERN, "ÄÖÜ", "钢琴 😀"])
def test_unicode_is_read_in_silence(tmp_path, recwarn, words, encoding):
    text = f'{{"id": 1, "reply": "{words}"}}\n'
    (tmp_path / "r").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "r") == text and not recwarn


@pytest.mark.parametrize("data", ["é, é and é".encode()[:-1], "id,reply".encode("utf-16")[:-1], b"PK\x03\x04\0\xff"])
def test_cut_or_binary_text_is_refused(tmp_path, data):
    (tmp_path / "r").write_bytes(data)
    with pytest.raises(InputError, match="cut off"):
        read_text(tmp_path / "r")


def test_marks_go_where_files_were_joined_and_half_an_emoji_is_replaced(tmp_path):
    rows = [{"a": "x\ufeffy"}, {"a": "😀 \ud83d", "b": "\\ud83d"}]
    lines = json.dumps(rows[0], ensure_ascii=False), json.dumps(rows[1])
    (tmp_path / "r").write_bytes(b"".join(line.encode("utf-8-sig") for line in lines))
    assert [row for _, row in read_records(tmp_path / "r")] == [rows[0], {"a": "😀 \ufffd", "b": "\\ud83d"}]


def test_a_large_gzip_file_is_measured_before_it_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_UNCOUNTED_BYTES", 2**20)
    (tmp_path / "big.gz").write_bytes(gzip.compress(b" " * 2**20) * 40)
    assert len(read_text(tmp_path / "big.gz")) == 40 * 2**20
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 39 * 2**20)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        read_text(tmp_path / "big.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 2**20
