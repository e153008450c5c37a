"""Open answers: captions, labels, rankings and music tasks."""
