"""Makes report.png: parts of the report on JAGS's output for a model with a precision typed as a variance.

Run `python docs/make_report_picture.py` in a checkout. It needs Chromium.
"""

import io
import shutil
import subprocess
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
FIXTURES = DOCS.parent / "tests/comparisons/files/fixtures"
CHECK = "ppl-mixture check JAGS_index.txt --rename w=weight --against model.toml --data data.csv --seed 1"
ONLY_THE_VERDICT_AND_DENSITIES = """
nav, ul, h2, section > :not([data-name=densities]) { display: none !important; }
.ppl-mixture.whole { padding-bottom: 0; }
"""

with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
    for path in FIXTURES.iterdir():
        shutil.copy(path, Path(scratch, path.name.replace("jags_wrong", "JAGS")))
    subprocess.run([*CHECK.split(), "--out", "report.html"], cwd=scratch)
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
    )
    page = browser.new_page(viewport={"width": 960, "height": 600}, device_scale_factor=1.5, offline=True)
    page.goto(Path(scratch, "report.html").as_uri())
    page.add_style_tag(content=ONLY_THE_VERDICT_AND_DENSITIES)
    picture = Image.open(io.BytesIO(page.locator("main").screenshot()))
picture.convert("RGB").quantize(255, dither=Image.Dither.NONE).save(DOCS / "report.png", optimize=True)
