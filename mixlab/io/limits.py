"""Limits on input, each far above real use. docs/formats.md lists them."""

MAX_FILE_BYTES = 2 * 1024**3  # one text file, after unpacking
MAX_NESTING = 64  # brackets inside brackets; a real card needs 4
MAX_ANSWER_CHARS = 2_000_000  # one model answer, thinking included
MAX_REPAIR_CHARS = 32_000  # one broken JSON object; repair can take quadratic time
MAX_SOURCES = 1_000  # in one scene
MAX_SPANS = 10_000  # of one source
MAX_SCENE_SECONDS = 3_600.0
MAX_RESAMPLES = 1_000_000
