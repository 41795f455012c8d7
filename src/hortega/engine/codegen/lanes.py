"""Values that emit LLVM instructions when Python does arithmetic on them."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

REAL, WHOLE, TRUTH = "double", "i64", "i1"

type Operand = Lanes | float


class Listing:
    """The instructions written so far, and the shape of the lanes that they work on."""

    def __init__(self, register: int, registers: int) -> None:
        self.register = register
        self.registers = registers
        self.width = register * registers
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.count = 0

    def fresh(self) -> str:
        """A name that nothing else has."""
        self.count += 1
        return f"v{self.count}"

    def emit(self, instruction: str) -> str:
        """Write an instruction, and return the name of its result."""
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def type_of(self, kind: str, vector: bool) -> str:
        """The LLVM type of one register of such values."""
        return f"<{self.register} x {kind}>" if vector else kind

    def constant(self, value: Operand, kind: str = REAL, vector: bool = True) -> Lanes:
        """A number in every lane. Lanes pass through, and a scalar is spread over them."""
        if isinstance(value, Lanes):
            return value.spread() if vector and not value.vector else value
        if kind == REAL:
            text = "0x" + struct.pack(">d", value).hex()
        else:
            text = str(int(value)) if kind == WHOLE else str(bool(value)).lower()
        parts = [f"splat ({kind} {text})"] * self.registers if vector else [text]
        return Lanes(self, kind, vector, parts)


@dataclass(slots=True, eq=False)
class Lanes:
    """One number for each lane, or a single scalar.

    The lanes span several registers. Their instructions are written alternately, which gives the
    processor independent work to overlap with each one's latency.
    """

    listing: Listing
    kind: str
    vector: bool
    parts: Sequence[str]

    @property
    def type(self) -> str:
        return self.listing.type_of(self.kind, self.vector)

    def apply(self, template: str, *others: Lanes, kind: str | None = None) -> Lanes:
        """Write one instruction for each register, with the operands filled into `template`."""
        rows = zip(self.parts, *(other.parts for other in others), strict=True)
        parts = [self.listing.emit(template.format(*row)) for row in rows]
        return Lanes(self.listing, kind or self.kind, self.vector, parts)

    def spread(self) -> Lanes:
        """A scalar, copied to every lane."""
        listing = self.listing
        type_, order = listing.type_of(self.kind, True), listing.type_of("i32", True)
        first = listing.emit(f"insertelement {type_} poison, {self.kind} {self.parts[0]}, i32 0")
        each = listing.emit(f"shufflevector {type_} {first}, {type_} poison, {order} splat (i32 0)")
        return Lanes(listing, self.kind, True, [each] * listing.registers)

    def _binary(
        self, real: str, whole: str, other: Operand, kind: str | None = None, swap: bool = False
    ) -> Lanes:
        vector = self.vector or (isinstance(other, Lanes) and other.vector)
        a, b = (self.listing.constant(value, self.kind, vector) for value in (self, other))
        if swap:
            a, b = b, a
        return a.apply(f"{real if a.kind == REAL else whole} {a.type} {{}}, {{}}", b, kind=kind)

    def __add__(self, other: Operand) -> Lanes:
        return self if other == 0 else self._binary("fadd contract", "add", other)

    def __mul__(self, other: Operand) -> Lanes:
        return self if other == 1 else self._binary("fmul contract", "mul", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Operand) -> Lanes:
        return self._binary("fsub contract", "sub", other)

    def __rsub__(self, other: Operand) -> Lanes:
        return self._binary("fsub contract", "sub", other, swap=True)

    def __truediv__(self, other: Operand) -> Lanes:
        return self._binary("fdiv", "sdiv", other)

    def __rtruediv__(self, other: Operand) -> Lanes:
        return self._binary("fdiv", "sdiv", other, swap=True)

    def __mod__(self, other: Operand) -> Lanes:
        return self._binary("frem", "urem", other)

    def __lt__(self, other: Operand) -> Lanes:
        return self._binary("fcmp olt", "icmp slt", other, TRUTH)

    def __le__(self, other: Operand) -> Lanes:
        return self._binary("fcmp ole", "icmp sle", other, TRUTH)

    def __gt__(self, other: Operand) -> Lanes:
        return self._binary("fcmp ogt", "icmp sgt", other, TRUTH)

    def __ge__(self, other: Operand) -> Lanes:
        return self._binary("fcmp oge", "icmp sge", other, TRUTH)

    def equals(self, other: Operand) -> Lanes:
        return self._binary("fcmp oeq", "icmp eq", other, TRUTH)

    def differs(self, other: Operand) -> Lanes:
        """True where unequal, and so wherever either is NaN."""
        return self._binary("fcmp une", "icmp ne", other, TRUTH)

    def __and__(self, other: Operand) -> Lanes:
        return self._binary("", "and", other)

    def __or__(self, other: Operand) -> Lanes:
        return self._binary("", "or", other)

    def __xor__(self, other: Operand) -> Lanes:
        return self._binary("", "xor", other)

    def __lshift__(self, other: Operand) -> Lanes:
        return self._binary("", "shl", other)

    def __rshift__(self, other: Operand) -> Lanes:
        """A logical shift: zeros come in."""
        return self._binary("", "lshr", other)

    def __invert__(self) -> Lanes:
        return self ^ -1

    def __neg__(self) -> Lanes:
        return self.apply(f"fneg {self.type} {{}}")

    def __abs__(self) -> Lanes:
        return self.intrinsic("fabs")

    def __bool__(self) -> bool:
        raise TypeError("Lanes have no value while tracing: use where() or Code.when().")

    def intrinsic(self, name: str, flag: str = "") -> Lanes:
        """One of LLVM's own functions of one argument."""
        element = "f64" if self.kind == REAL else self.kind
        function = f"@llvm.{name}.{f'v{self.listing.register}' if self.vector else ''}{element}"
        signature = f"{self.type}, i1" if flag else self.type
        self.listing.declarations[f"declare {self.type} {function}({signature})"] = None
        rest = f", i1 {flag}" if flag else ""
        return self.apply(f"call {self.type} {function}({self.type} {{}}{rest})")

    def cast(self, operation: str, kind: str) -> Lanes:
        target = self.listing.type_of(kind, self.vector)
        return self.apply(f"{operation} {self.type} {{}} to {target}", kind=kind)

    def bits(self) -> Lanes:
        """The bit patterns of real numbers."""
        return self.cast("bitcast", WHOLE)

    def from_bits(self) -> Lanes:
        """The real numbers with these bit patterns."""
        return self.cast("bitcast", REAL)

    def any(self) -> Lanes:
        """A scalar: whether some lane is true."""
        merged = self.parts[0]
        for part in self.parts[1:]:
            merged = self.listing.emit(f"or {self.type} {merged}, {part}")
        return self._packed(merged).differs(0)

    def flags(self) -> Lanes:
        """A scalar with one bit for each true lane."""
        flags = self._packed(self.parts[0])
        for place, part in enumerate(self.parts[1:], start=1):
            flags |= self._packed(part) << (place * self.listing.register)
        return flags

    def _packed(self, part: str) -> Lanes:
        narrow = f"i{self.listing.register}"
        packed = self.listing.emit(f"bitcast {self.type} {part} to {narrow}")
        return Lanes(self.listing, narrow, False, [packed]).cast("zext", WHOLE)


def where(condition: Lanes, chosen: Operand, otherwise: Operand) -> Lanes:
    """Choose lane by lane. Two plain numbers are taken as real."""
    given = [value for value in (chosen, otherwise) if isinstance(value, Lanes)]
    kind = given[0].kind if given else REAL
    vector = any(value.vector for value in (condition, *given))
    mask, a, b = (
        condition.listing.constant(v, kind, vector) for v in (condition, chosen, otherwise)
    )
    return mask.apply(f"select {mask.type} {{}}, {a.type} {{}}, {a.type} {{}}", a, b, kind=kind)


def at_least(value: Lanes, bound: Operand) -> Lanes:
    """The greater of the two. A NaN in `value` stays; one in `bound` is ignored."""
    return where(value < bound, bound, value)


def at_most(value: Lanes, bound: Operand) -> Lanes:
    """The lesser of the two. A NaN in `value` stays; one in `bound` is ignored."""
    return where(value > bound, bound, value)


def dot(weights: Sequence[float], values: Sequence[Lanes]) -> Lanes:
    """A weighted sum, in the order given, that skips zero weights."""
    terms = [value * weight for weight, value in zip(weights, values, strict=False) if weight]
    return sum(terms[1:], terms[0])
