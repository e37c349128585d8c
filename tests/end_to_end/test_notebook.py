import nbformat
from nbclient import NotebookClient

from tests.support import ROOT


def test_example_notebook_runs_and_draws_its_plots(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output for output in outputs) == 3
    assert sum("text/html" in output for output in outputs) == 4
