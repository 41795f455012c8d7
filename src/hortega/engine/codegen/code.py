"""Memory, branches, loops and routines for traced code.

All variables live in one workspace that the caller allocates. A kernel can therefore return in
the middle of its work and be called again, and it needs almost no stack however large the model.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from hortega.engine.codegen.lanes import REAL, TRUTH, WHOLE, Lanes, Listing, Operand, where

type Index = Lanes | int

WORD = 8
# An aligned stack keeps spilled registers from straddling cache lines.
ATTRIBUTES = 'attributes #0 = { nounwind "stackrealign" }'
# LLVM's schedulers take time that grows with the square of a block's length.
LONGEST_BLOCK = 1500


@dataclass(frozen=True)
class Slot:
    """A variable in the workspace, at an offset counted in words."""

    code: Code
    offset: Index
    kind: str = REAL
    vector: bool = True

    def get(self) -> Lanes:
        """Its value. Within a stretch of code without branches, it is loaded only once."""
        code, offset = self.code, self.offset
        if isinstance(offset, int) and offset in code.known:
            return code.known[offset]
        type_ = code.type_of(self._stored, self.vector)
        parts = [code.emit(f"load {type_}, ptr {pointer}") for pointer in self._pointers()]
        value = Lanes(code, self._stored, self.vector, parts)
        if self.kind == TRUTH:
            value = value < 0
        if isinstance(offset, int):
            code.known[offset] = value
        return value

    def set(self, value: Operand, only: Lanes | None = None) -> None:
        """Assign to every lane, or to those where `only` is true."""
        code = self.code
        value = code.constant(
            value if only is None else where(only, value, self.get()), self.kind, self.vector
        )
        stored = value.cast("sext", WHOLE) if self.kind == TRUTH else value
        # Unless told not to, LLVM would use a masked store, which some processors run very slowly.
        store = "store" if only is None else "store volatile"
        for part, pointer in zip(stored.parts, self._pointers(), strict=True):
            code.lines.append(f"{store} {stored.type} {part}, ptr {pointer}")
        if isinstance(self.offset, int):
            code.known[self.offset] = value
        else:
            code.known.clear()

    def lane(self, lane: Lanes) -> Slot:
        """The part of this variable that belongs to one lane."""
        return Slot(self.code, lane + self.offset, self.kind, vector=False)

    @property
    def _stored(self) -> str:
        return WHOLE if self.kind == TRUTH else self.kind

    def _pointers(self) -> list[str]:
        code, base, offset = self.code, "%space", self.offset
        if isinstance(offset, Lanes):
            base, offset = code.emit(f"getelementptr i64, ptr %space, i64 {offset.parts[0]}"), 0
        places = range(offset, offset + (code.width if self.vector else 1), code.register)
        return [code.emit(f"getelementptr i64, ptr {base}, i64 {place}") for place in places]


@dataclass(frozen=True)
class Slots:
    """A row of variables, indexed while tracing or while running."""

    code: Code
    offset: Index
    count: int

    def slot(self, index: Index) -> Slot:
        return Slot(self.code, index * self.code.width + self.offset)

    def __getitem__(self, index: Index) -> Lanes:
        return self.slot(index).get()

    def __setitem__(self, index: Index, value: Operand) -> None:
        self.slot(index).set(value)


@dataclass(frozen=True)
class Table:
    """Constants, stored in the kernel."""

    code: Code
    values: Sequence[float]
    kind: str

    def fetch(self, index: Lanes) -> Lanes:
        """The entry at a scalar index that is known only when running."""
        code, row = self.code, f"[{len(self.values)} x {self.kind}]"
        if id(self.values) not in code.tables:
            name = f"@{code.fresh()}"
            code.tables[id(self.values)] = name, self.values
            cells = (code.constant(value, self.kind, False).parts[0] for value in self.values)
            listed = ", ".join(f"{self.kind} {cell}" for cell in cells)
            code.declarations[f"{name} = private constant {row} [{listed}]"] = None
        name = code.tables[id(self.values)][0]
        pointer = code.emit(f"getelementptr {self.kind}, ptr {name}, i64 {index.parts[0]}")
        return Lanes(code, self.kind, False, [code.emit(f"load {self.kind}, ptr {pointer}")])

    def __getitem__(self, index: Index) -> Index:
        return int(self.values[index]) if isinstance(index, int) else self.fetch(index)


class Code(Listing):
    """One kernel being written: `i64 kernel(ptr workspace)` and the routines that it calls."""

    def __init__(self, register: int, registers: int) -> None:
        super().__init__(register, registers)
        self.words = 0
        self.known: dict[int, Lanes] = {}
        self.tables: dict[int, tuple[str, Sequence[float]]] = {}
        self._routines: dict[Callable[[], None], str] = {}
        self._untraced: list[Callable[[], None]] = []
        self._block_start = 0

    def emit(self, instruction: str) -> str:
        if len(self.lines) - self._block_start > LONGEST_BLOCK:
            # A branch that is never taken, since a plain jump would be merged away.
            null, never, onward = (
                super().emit("icmp eq ptr %space, null"),
                self.fresh(),
                self.fresh(),
            )
            self.declarations["declare void @llvm.trap()"] = None
            self._enter(never, f"br i1 {null}, label %{never}, label %{onward}")
            self.lines.append("call void @llvm.trap()")
            self._enter(onward, "unreachable")
        return super().emit(instruction)

    def _reserve(self, words: int, alignment: int) -> int:
        start = -(-self.words // alignment) * alignment
        self.words = start + words
        return start

    def cell(self, kind: str = WHOLE) -> Slot:
        """A new scalar variable."""
        return Slot(self, self._reserve(1, 1), kind, vector=False)

    def slot(self, kind: str = REAL) -> Slot:
        """A new variable with a value in each lane."""
        return Slot(self, self._reserve(self.width, self.register), kind)

    def slots(self, count: int) -> Slots:
        """A new row of real variables."""
        return Slots(self, self._reserve(count * self.width, self.register), count)

    def read(self, address: Lanes, kind: str = REAL, vector: bool = False) -> Lanes:
        """Load from the caller's memory."""
        type_ = self.type_of(kind, vector)
        pointers = self._outside(address, vector)
        parts = [self.emit(f"load {type_}, ptr {pointer}, align {WORD}") for pointer in pointers]
        return Lanes(self, kind, vector, parts)

    def write(self, address: Lanes, value: Lanes, align: int = WORD) -> None:
        """Store to the caller's memory."""
        for part, pointer in zip(value.parts, self._outside(address, value.vector), strict=True):
            self.lines.append(f"store {value.type} {part}, ptr {pointer}, align {align}")

    def _outside(self, address: Lanes, vector: bool) -> list[str]:
        places = range(0, self.width if vector else 1, self.register)
        return [(address + place * WORD).cast("inttoptr", "ptr").parts[0] for place in places]

    def library(self, name: str, argument: Lanes) -> Lanes:
        """Call a function of the C mathematics library on a scalar."""
        self.declarations[f"declare double @{name}(double)"] = None
        return argument.apply(f"call double @{name}(double {{}})")

    def _enter(self, label: str, jump: str) -> None:
        self.lines += [jump, f"{label}:"]
        self._block_start = len(self.lines)
        self.known.clear()

    @contextmanager
    def when(self, condition: Lanes) -> Iterator[None]:
        """Run the enclosed code only if the condition holds in some lane."""
        body, after = self.fresh(), self.fresh()
        self._branch(condition, body, after)
        yield
        self._enter(after, f"br label %{after}")

    @contextmanager
    def loop(self) -> Iterator[Callable[[Lanes], None]]:
        """Repeat the enclosed code. It is given a function that leaves unless a condition holds."""
        top, after = self.fresh(), self.fresh()
        self._enter(top, f"br label %{top}")
        yield lambda condition: self._branch(condition, self.fresh(), after)
        self._enter(after, f"br label %{top}")

    def _branch(self, condition: Lanes, body: str, after: str) -> None:
        test = condition.any() if condition.vector else condition
        self._enter(body, f"br i1 {test.parts[0]}, label %{body}, label %{after}")

    def _iterate(
        self, first: Index, going: Callable[[Lanes], Lanes], following: Callable[[Lanes], Lanes]
    ) -> Iterator[Lanes]:
        """A loop whose scalar counter stays in a register."""
        before, last, later = self.fresh(), self.fresh(), self.fresh()
        start = self.constant(first, WHOLE, False).parts[0]
        self._enter(before, f"br label %{before}")
        with self.loop() as proceed:
            name = self.emit(f"phi i64 [{start}, %{before}], [%{later}, %{last}]")
            counter = Lanes(self, WHOLE, False, [name])
            proceed(going(counter))
            yield counter
            self._enter(last, f"br label %{last}")
            self.lines.append(f"%{later} = add i64 {following(counter).parts[0]}, 0")

    def range(self, start: Index, stop: Index, *, unroll: bool = False) -> Iterator[Index]:
        """Count from start to stop: while tracing if `unroll`, and else in a real loop."""
        if unroll and isinstance(start, int) and isinstance(stop, int):
            return iter(range(start, stop))
        return self._iterate(start, lambda i: i < stop, lambda i: i + 1)

    def each(self, mask: Lanes) -> Iterator[Lanes]:
        """Loop over the numbers of the lanes where the mask is true."""
        for left in self._iterate(mask.flags(), lambda i: i.differs(0), lambda i: i & (i - 1)):
            yield left.intrinsic("cttz", "true")

    def lanewise(
        self, function: Callable[[Lanes], Lanes], argument: Lanes, only: Lanes | None = None
    ) -> Lanes:
        """Apply scalar code to each lane in turn, for what has no vector instruction."""
        slot = self.slot()
        slot.set(argument)
        for lane in self.each(self.constant(True, TRUTH) if only is None else only):
            slot.lane(lane).set(function(slot.lane(lane).get()))
        return slot.get()

    def call(self, routine: Callable[[], None], *, last: bool = False) -> None:
        """Call code that is traced once: after its callers and, if `last`, after all others."""
        if routine not in self._routines:
            self._routines[routine] = self.fresh()
            self._untraced.insert(0 if last else len(self._untraced), routine)
        self.lines.append(f"call fastcc void @{self._routines[routine]}(ptr %space)")
        self.known.clear()

    def leave(self, result: int) -> None:
        """Return from the kernel."""
        self._enter(self.fresh(), f"ret i64 {result}")

    def finish(self) -> str:
        """Trace the routines, and give the module as LLVM assembly that suits any processor."""
        body = ["define i64 @kernel(ptr noalias %space) #0 {", *self.lines, "ret i64 0", "}"]
        while self._untraced:
            routine, self.lines, self.known = self._untraced.pop(), [], {}
            self._block_start = 0
            routine()
            name = self._routines[routine]
            header = f"define internal fastcc void @{name}(ptr noalias %space) #0 {{"
            body += [header, *self.lines, "ret void", "}"]
        return "\n".join([*self.declarations, *body, ATTRIBUTES])
