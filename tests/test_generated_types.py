import runpy
from pathlib import Path

GENERATOR = "labextension/scripts/generate_types.py"


def test_the_typescript_types_match_the_model():
    script = runpy.run_path(str(Path(__file__).parents[1] / GENERATOR))
    assert script["GENERATED"].read_text() == script["generate"](), f"Run: python {GENERATOR}"
