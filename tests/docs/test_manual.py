"""The manual is true: its code runs, its links lead somewhere, and it names all that is public."""

import importlib
import inspect
import pkgutil
import re
import shlex
import shutil
from annotationlib import Format
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import hortega as ht
from hortega.cli.main import COMMANDS, app
from hortega.core.results import Result

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def commands_in(text):
    lines = re.findall(r"^\s*hortega ([a-z].*?)(?: +[>#|].*)?$", text, re.MULTILINE)
    return [shlex.split(line.removesuffix("\\")) for line in lines]


@each_page
@pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    """A block that names a file is saved as that file. The tutorial's commands are run too."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, file, code in BLOCK.findall(text_of(page)):
        if file:
            Path(file).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)  # noqa: S102
        elif page.name == "tutorial.md":
            for words in commands_in(code):
                outcome = CliRunner().invoke(app, words)
                assert outcome.exit_code == 0, outcome.output


def test_every_example_command_uses_options_that_exist():
    texts = [code for page in PAGES for _, _, code in BLOCK.findall(text_of(page))]
    examples = [
        words for text in texts + [f.__doc__ for f in COMMANDS] for words in commands_in(text)
    ]
    assert {words[0] for words in examples} >= {function.__name__ for function in COMMANDS}
    for name, *words in examples:
        known = {option for p in get_command(app).commands[name].params for option in p.opts}
        assert {word for word in words if word.startswith("--")} <= {*known, "--help"}, words


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", text_of(page)))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_is_documented():
    listed = set(re.findall(r"`ht\.(\w+)", text_of(ROOT / "docs/api.md")))
    assert listed == set(ht.__all__)
    for name in ht.__all__:
        thing = getattr(ht, name)
        assert thing.__doc__, name
        for member, value in vars(thing).items() if inspect.isclass(thing) else ():
            if not member.startswith("_") and inspect.isfunction(value):
                assert inspect.getdoc(getattr(thing, member)), f"{name}.{member}"


def test_every_command_is_documented():
    listed = re.findall(r"^\| `hortega (\w+)`", text_of(ROOT / "docs/command-line.md"), re.M)
    assert listed == [function.__name__ for function in COMMANDS]


def test_every_result_can_plot_and_show_itself():
    for module in pkgutil.walk_packages(ht.__path__, "hortega."):
        importlib.import_module(module.name)
    assert [kind for kind in Result.__subclasses__() if inspect.isabstract(kind)] == []
    results = {kind.__name__ for kind in Result.__subclasses__()}
    analyses = [getattr(ht, name) for name in ht.__all__ if name.islower()]
    returned = (inspect.signature(f, annotation_format=Format.STRING) for f in analyses)
    own = {signature.return_annotation for signature in returned} & set(ht.__all__)
    assert own - results <= {"Model", "PetabProblem"}
    assert len(own & results) >= 10
