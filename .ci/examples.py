"""Run the examples of the tutorial and the architecture guide in an empty folder. They download two small networks."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
RUNNERS = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}

with tempfile.TemporaryDirectory() as folder:
    for page in "tutorial.md", "architecture.md":
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
            subprocess.run([*RUNNERS[language], code], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        print(f"The examples of {page} ran.")
