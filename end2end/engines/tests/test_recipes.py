"""The manual's recipes for sources are settings that Lakeward takes."""

import re
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[3] / "docs/sources.md").read_text()


@pytest.mark.parametrize(
    "recipe", re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL), ids=lambda text: text.split()[0]
)
def test_a_recipe_is_read(lakeward, tmp_path, monkeypatch, recipe):
    for name in re.findall(r"\$\{(\w+)\}", recipe):
        monkeypatch.setenv(name, "dummy")
    # No source is asked for a list of tokens. Should that change, only loopback is.
    (tmp_path / "lakeward.toml").write_text(re.sub(r"[\w.-]+\.(com|net)\b", "127.0.0.1", recipe))

    assert lakeward.json("--config", tmp_path / "lakeward.toml", "token", "list") == {"tokens": []}
