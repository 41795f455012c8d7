"""A model: one immutable value, which can be written as text and changed by it."""

from dataclasses import dataclass, replace
from html import escape
from itertools import islice

from hortega.core.storage import PathLike, write_text
from hortega.model.assembly import extend_model
from hortega.model.declarations import (
    MAX_EVENTS,
    MAX_STATES,
    At,
    Condition,
    Declarations,
    Fact,
    RandomEffect,
    When,
)
from hortega.model.printer import model_text
from hortega.model.typesetting import typeset

__all__ = ["MAX_EVENTS", "MAX_STATES", "At", "Condition", "Fact", "Model", "RandomEffect", "When"]

MOST_TYPESET = 30


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Model(Declarations):
    """A dynamic model. Make one with `parse_model` or `read_model`; `str` gives its text.

    Its attributes, such as `equations`, `parameters` and `priors`, are those of `Declarations`.
    """

    @classmethod
    def of(cls, declarations: Declarations, name: str) -> Model:
        """The model of what a text declares."""
        return replace(cls(**vars(declarations)), name=name)

    def with_lines(self, text: str) -> Model:
        """The model with more statements. Each replaces any that it contradicts; events add up."""
        return Model.of(extend_model(self, text), self.name)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model's text, which `read_model` reads."""
        write_text(path, str(self), overwrite=overwrite)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        lines = (
            "".join(f'<math displaystyle="true">{piece}</math> ' for piece in pieces)
            for pieces in islice(typeset(self), MOST_TYPESET)
        )
        equations = "".join(f"<p>{line}</p>" for line in lines)
        # The classes stop notebooks from typesetting a name such as $a_b$.
        text = f'<pre class="tex2jax_ignore mathjax_ignore">{escape(str(self))}</pre>'
        return f"<div>{equations}{text}</div>"

    def __str__(self) -> str:
        return model_text(self)
