"""The report as a real browser lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files "
    "--enable-logging=stderr --dump-dom"
)
# Frames give exact widths, which a window does not below 500 pixels.
PROBE = """
<iframe src="{url}" width="390"></iframe><iframe src="{url}" width="1280"></iframe>
<script>
onload = () => document.body.textContent = JSON.stringify([0, 1].map(index => {{
  const frame = frames[index], page = frame.document, edge = page.documentElement.clientWidth;
  const all = selector => [...page.querySelectorAll(selector)];
  return {{
    overflowing: all("body *").filter(e => e.getBoundingClientRect().right > edge + 1)
      .map(e => e.outerHTML.slice(0, 80)),
    scrolls: page.documentElement.scrollWidth > edge,
    outside: all("[src], link[href]").map(e => e.src || e.href).filter(x => !x.startsWith("data:")),
    images: all("img").map(e => e.naturalWidth > 0 && e.alt.length > 20),
    fractions: all("mfrac").map(e => e.children[0].getBoundingClientRect().bottom
      <= e.children[1].getBoundingClientRect().top),
  }};
}}));
</script>
"""

pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs Chromium on the path")


def look(page, scratch):
    """What the probe finds at each width, and the lines on the console."""
    probe = scratch / "probe.html"
    probe.write_text(PROBE.format(url=page.as_uri()))
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    line = [
        BROWSER,
        *FLAGS.split(),
        *as_root,
        f"--user-data-dir={scratch / 'user'}",
        probe.as_uri(),
    ]
    shown = subprocess.run(line, capture_output=True, text=True, timeout=120, check=True)
    views = json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown.stdout, re.DOTALL)[1]))
    return views, [row for row in shown.stderr.splitlines() if "CONSOLE" in row]


def test_the_report_fits_a_phone_and_a_desktop_and_needs_nothing_else(analysis, tmp_path):
    views, console = look(shutil.copy(analysis.report, tmp_path / "alone.html"), tmp_path)
    # The page's own policy turns any attempt at a request into an error on the console.
    assert console == []
    for view in views:
        assert (view["overflowing"], view["scrolls"], view["outside"]) == ([], False, [])
        assert len(view["images"]) >= 8 and all(view["images"])
        assert view["fractions"] and all(view["fractions"])


def test_the_probe_notices_a_request_and_an_overflow(analysis, tmp_path):
    faults = '<img src="missing.png"><div style="width: 500px">wide</div></main>'
    page = tmp_path / "faulty.html"
    page.write_bytes(analysis.report.read_bytes().replace(b"</main>", faults.encode()))
    (phone, desktop), console = look(page, tmp_path)
    assert console and phone["outside"]
    assert phone["overflowing"] and not desktop["overflowing"]
