from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient


@pytest.mark.filterwarnings("ignore")  # Jupyter's own
@pytest.mark.parametrize(
    ("name", "printed"),
    [("blastocyst", "non-blastocyst"), ("cumulus", "expansion_percent"), ("labelling", "at random")],
)
def test_a_notebook_runs(name, printed, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(Path(__file__).parents[1] / f"notebooks/{name}.ipynb", 4)
    NotebookClient(notebook, timeout=300).execute()
    outputs = str([cell.get("outputs") for cell in notebook.cells])
    assert printed in outputs
    assert "image/png" in outputs
