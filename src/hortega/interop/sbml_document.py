"""From XML to a libSBML document that holds only what can be simulated."""

import re
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from hortega.core.errors import ModelError, warn
from hortega.interop.extras import extra

MAX_XML_DEPTH = 400
MAX_OPERANDS = 5000
# These packages describe a drawing or a grouping, and leave the mathematics alone.
HARMLESS_PACKAGES = {"core", "layout", "render", "groups", "l3v2extendedmath"}
_PACKAGE = re.compile(r"http://www\.sbml\.org/sbml/level3/version\d+/(\w+)")
# libSBML's numbers for faults in SBO terms, annotations, notes and units, and unknown packages.
_COSMETIC = (range(10308, 10309), range(10401, 10600), range(10701, 10900), range(99107, 99109))


def read_document(text: str, file: str) -> Any:
    """The SBML document in the text, refused by name if it uses anything unsupported."""
    libsbml = extra("libsbml")
    # The text is already decoded, whatever its declaration says.
    text = re.sub(r"\A\s*(<\?xml[^>]*\?>)?", '<?xml version="1.0" encoding="UTF-8"?>', text)
    namespaces = _check_xml(text, file)
    document = libsbml.readSBMLFromString(text)
    _check_supported(document, namespaces, file)
    return document


def _check_xml(text: str, file: str) -> set[str]:
    """Refuse what would exhaust libSBML, which recurses over levels and over operands.

    Returns:
        The namespaces that are used, since some tools declare every package that they know.
    """
    parser, namespaces = expat.ParserCreate(namespace_separator=" "), set[str]()
    open_elements: list[list[Any]] = [["", 0]]

    def refuse(reason: str) -> None:
        raise ModelError(f"{file}, line {parser.CurrentLineNumber}: {reason}")

    def enter(name: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > 1:
            namespaces.update(key.rpartition(" ")[0] for key in (name, *attributes))
        name, parent = name.rpartition(" ")[2], open_elements[-1]
        if len(open_elements) == 1 and name != "sbml":
            refuse(f"This is XML, but not SBML: it begins with <{name}>.")
        if len(open_elements) > MAX_XML_DEPTH:
            refuse(f"The XML is nested over the limit of {MAX_XML_DEPTH} levels.")
        parent[1] += 1
        if parent[0] in ("apply", "piecewise") and parent[1] > MAX_OPERANDS:
            refuse(f"An operator has more than the limit of {MAX_OPERANDS:,} operands.")
        open_elements.append([name, 0])

    parser.StartElementHandler = enter
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.EntityDeclHandler = lambda *_: refuse("SBML cannot declare XML entities.")
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        cause = expat.errors.messages[error.code]
        raise ModelError(f"{file}, line {error.lineno}: The XML is broken: {cause}.") from None
    return namespaces


def _check_supported(document: Any, namespaces: set[str], file: str) -> None:
    """Refuse a document that is faulty, or that uses a feature which is not supported."""
    problems = list(_packages(document, namespaces)) or list(_faults(document))
    model = document.getModel()
    if not problems and model is None:
        problems = ["The document holds no model."]
    if problems := problems or list(_unsupported(model)):
        listed = "\n".join(f"    {problem}" for problem in list(dict.fromkeys(problems))[:20])
        raise ModelError(f"{file} cannot be imported:\n{listed}")
    if model.getNumConstraints():
        warn(f"{file} has constraints. They do not change its dynamics, and are not checked.")


def _packages(document: Any, used: set[str]) -> Iterator[str]:
    if document.getLevel() == 1:
        yield "SBML Level 1 is not supported. Convert the model to Level 2 or 3."
    namespaces = document.getNamespaces()
    for index in range(namespaces.getLength() if namespaces else 0):
        found = _PACKAGE.match(uri := namespaces.getURI(index))
        if found and uri in used and found[1] not in HARMLESS_PACKAGES:
            yield f"The SBML package '{found[1]}' is not supported."


def _faults(document: Any) -> Iterator[str]:
    for error in map(document.getError, range(document.getNumErrors())):
        cosmetic = any(error.getErrorId() in numbers for numbers in _COSMETIC)
        # Any other package is by now known to be harmless or unused.
        cosmetic |= error.getPackage() not in ("core", "l3v2extendedmath")
        if error.isFatal() or (error.isError() and not cosmetic):
            detail = error.getMessage().strip().splitlines()[-1].strip()
            yield f"Line {error.getLine()}: {error.getShortMessage()}. {detail[:300]}"


def _unsupported(model: Any) -> Iterator[str]:
    for rule in model.getListOfRules():
        if rule.isAlgebraic() and rule.isSetMath():
            yield f"Line {rule.getLine()}: Algebraic rules are not supported."
    for reaction in model.getListOfReactions():
        if reaction.isSetFast() and reaction.getFast():
            place = f"Line {reaction.getLine()}"
            yield f"{place}: Fast reactions are not supported ('{reaction.getId()}')."
    for event in model.getListOfEvents():
        delay = event.getDelay().getMath() if event.isSetDelay() else None
        if delay is not None and not (delay.isNumber() and delay.getValue() == 0):
            place = f"Line {event.getLine()}"
            yield f"{place}: Events with a delay are not supported ('{event.getId()}')."
