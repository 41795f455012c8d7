import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.core.names import readable
from hortega.model.typesetting import typeset
from hortega.report.folder import Folder
from hortega.report.page import write_report
from hortega.report.parts import CodeBlock, File, Items, Page, Section, TableBlock, Text

MARKUP = '"><script>1</script>'


def test_text_is_escaped_in_every_part(tmp_path):
    table = pd.DataFrame({MARKUP: [MARKUP]})
    parts = [MARKUP, Text(MARKUP, lead=MARKUP), Items([MARKUP]), CodeBlock(MARKUP)]
    parts += [TableBlock(table, MARKUP, MARKUP), File(MARKUP, "", MARKUP), Section(MARKUP, [])]
    page = write_report(Page(MARKUP, [Section(MARKUP, parts)], MARKUP), Folder(tmp_path))
    assert "<script" not in page.read_text(encoding="utf-8")


def test_the_page_shows_a_few_rounded_rows_and_the_file_holds_all(tmp_path):
    table = pd.DataFrame({"x": np.arange(50) + 1 / 3, "good": True, "gap": np.nan})
    page = write_report(Page("", [Section("", [TableBlock(table, "t", rows=2)])]), Folder(tmp_path))
    text = page.read_text(encoding="utf-8")
    assert re.findall(r">([^<]*)</td>", text) == ["0.3333", "yes", "", "1.333", "yes", ""]
    assert "the first 2 of 50 rows" in text
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv"), table)


@pytest.mark.parametrize(
    ("value", "text"), [(0.012345, "0.0123"), (999.9, "1,000"), (-0.0, "0"), (1.234e9, "1.23e+09")]
)
def test_numbers_read_plainly(value, text):
    assert readable(value) == text


def linear(element):
    """MathML as a line of text, with the structure in braces."""
    parts = [linear(child) for child in element]
    joint = {"mfrac": "/", "msup": "^", "msub": "_"}.get(element.tag)
    return (
        f"{{{parts[0]}}}{joint}{{{parts[1]}}}" if joint else (element.text or "") + "".join(parts)
    )


@pytest.mark.parametrize(
    ("rate", "values", "shown"),
    [
        ("k*x/(1 + x) - x", False, "{kx}/{1+x}−x"),
        ("x - (k - x)", False, "x−(k−x)"),
        ("(x^2)^k + (-x)^2", False, "{({x}^{2})}^{k}+{(−x)}^{2}"),
        ("exp(-k*(t - 3))", False, "exp(−k(t−3))"),
        ("where(t >= 1 and x < k, 1, 0)", False, "where((t≥1)∧(x<k),1,0)"),
        ("mu_max*`<b>`", False, "{μ}_{max}<b>"),
        ("x + k*x", True, "x−2.5×{10}^{−7}x"),
        ("2*mu_max", True, "2·3"),
    ],
)
def test_equations_keep_their_meaning_when_typeset(rate, values, shown):
    model = ht.parse_model(f"x' = {rate}\nx(0) = 1\nk = -2.5e-7\nmu_max = 3\n`<b>` = 1")
    (pieces,) = typeset(model, values=values)
    assert linear(ElementTree.fromstring(f"<math>{''.join(pieces)}</math>")) == "{dx}/{dt}=" + shown
