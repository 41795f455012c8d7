"""Reading a model from a file of model text or SBML."""

from pathlib import Path

from hortega.core.errors import InputError, ModelError
from hortega.core.storage import PathLike, read_bytes
from hortega.data.reader.decoding import encoding_of
from hortega.model.model import Model
from hortega.model.parser import parse_model

MAX_FILE_BYTES = 20_000_000


def read_text(path: PathLike) -> str:
    """The text of a model's file."""
    content = read_bytes(path, MAX_FILE_BYTES)
    if (encoding := encoding_of(content)) is None:
        raise ModelError(f"{path} is not a text file. Save the model as plain text, in UTF-8.")
    # A stray byte matters only outside comments, where the parser points at it.
    return content.decode(encoding, errors="replace").removeprefix("\ufeff")


def read_model(path: PathLike) -> Model:
    """Read a model from a file of model text (.ode) or of SBML, Level 2 or 3.

    SBML needs the extra `hortega[sbml]`. Its variables keep their ids and their meaning, and
    `amount(S)` and `concentration(S)` are named expressions for every species S.
    """
    if isinstance(path, str) and "\n" in path:
        raise InputError("read_model takes the name of a file. For model text, use parse_model.")
    text, file = read_text(path), Path(path)
    if text.lstrip().startswith("<"):
        from hortega.interop.sbml_import import parse_sbml

        return parse_sbml(text, file.stem, file=str(path))
    if file.suffix.lower() in (".yaml", ".yml"):
        raise ModelError(f"{path} looks like a PEtab problem, which read_petab reads.")
    return parse_model(text, file.stem, file=str(path))
