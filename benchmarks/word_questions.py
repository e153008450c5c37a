"""Write "which word is spoken?" questions from a manifest with transcripts, on which a cascade can show that it hears.

Utterances come in fours that share their options, each option being the longest word of one of them, so text alone
scores exactly chance.
"""

import argparse
import re
from pathlib import Path

from mixlab.io.files import shuffled, write_jsonl
from mixlab.io.spreadsheets import read_table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("out")
    arguments = parser.parse_args()
    table = read_table(arguments.manifest, expected=["path", "transcript"])
    spoken = {path: set(re.findall(r"[a-z]+", text.lower())) for path, text in table[["path", "transcript"]].values}
    paths = shuffled([path for path, words in spoken.items() if words], "words")
    rows = []
    for start in range(0, len(paths) - 3, 4):
        four = paths[start : start + 4]
        own = [spoken[path].difference(*(spoken[other] for other in four if other != path)) for path in four]
        options = [max(sorted(words), key=len) for words in own]
        for path, key in zip(four, options, strict=True):
            question = {"id": Path(path).stem, "question": "Which of these words is spoken in the recording?"}
            rows.append(question | {"options": options, "answer": key, "audio": str(arguments.manifest.parent / path)})
    write_jsonl(arguments.out, rows)
    print(f"Wrote {len(rows)} questions to {arguments.out}")


if __name__ == "__main__":
    main()
