"""Real checkpoints on their way to `validate`."""

from dataclasses import replace

from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.families import bert
from tests.checkpoints import exported


def text_in(work, source, patch=None, attach=None, **options):
    return run_step(attach_tokenizer, work, exported(work, source, patch, **options), **attach or {}).artifact


def forget_the_attention_scale(monkeypatch):
    attention = bert.Attention
    monkeypatch.setattr(bert, "Attention", lambda *parts: replace(attention(*parts), scale=1.0))
