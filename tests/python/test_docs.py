"""The examples in the README, the docs and the notebook."""

import re
import shutil

import nbclient
import nbformat
import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/serving.md"])
def test_a_pages_python_runs(page, root, tmp_path, monkeypatch):
    shutil.copytree(root / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", (root / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_the_notebook_runs_and_shows_its_reports(root):
    notebook = nbformat.read(root / "examples" / "flights.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": root / "examples"}}).execute()
    shown = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum(page.startswith("<iframe") for page in shown) == 3
