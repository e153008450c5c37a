"""Tests of graders, and captions checked against scenes' cards."""
