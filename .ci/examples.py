"""Run the examples of the guides, each in an empty folder. They download two small networks."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

DOCS = Path(__file__).parents[1] / "docs"
RUNNERS = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}


def make_eyes(folder, patients, seed):
    """Made-up pictures and a table in the layout that the clinical study expects. Cataract makes a picture pale."""
    random, rows = np.random.default_rng(seed), ["ID,Patient Age,Patient Sex,N,D,G,C,filename"]
    (folder / "images").mkdir(parents=True)
    for patient in range(patients):
        findings = (random.random(3) < 0.3).astype(int).tolist()
        facts = [patient, random.integers(30, 90), random.choice(["Female", "Male"]), 1 - max(findings), *findings]
        for name in f"{patient}_left.jpg", f"{patient}_right.jpg":
            pixels = random.integers(120 * findings[2], 256, (12, 12, 3), np.uint8)
            Image.fromarray(pixels).resize((64, 64)).save(folder / "images" / name)
            rows.append(",".join(map(str, [*facts, name])))
    (folder / "labels.csv").write_text("\n".join(rows))


for page in "tutorial.md", "architecture.md", "clinical-study.md":
    with tempfile.TemporaryDirectory() as folder:
        make_eyes(Path(folder, "eyes"), 60, seed=0)
        make_eyes(Path(folder, "abroad"), 30, seed=1)
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
            subprocess.run([*RUNNERS[language], code], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    print(f"The examples of {page} ran.")
