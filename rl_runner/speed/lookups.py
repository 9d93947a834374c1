"""What a function's bytecode looks up, in its order."""

import dis
from collections.abc import Iterator, Sequence
from functools import cache
from types import CodeType
from typing import NamedTuple

from rl_runner.speed.allowed import ERRORS

ANY_AT_HAND, ANY = "", "*"  # for an attribute's name: some text that the function has, or one that it computes
_BY_NAME = ("getattr", "hasattr", "setattr", "delattr")


class Lookup(NamedTuple):
    kind: str  # variable, global, import, attribute, comparison or handler
    name: str
    line: int | None
    chained: bool = False  # an attribute of what the lookup before it found, and else of anything at hand
    optional: bool = False  # it may be absent


@cache
def lookups_of(code: CodeType, identity: int) -> list[Lookup]:
    """The cache needs the code's `id` too, since equal code may stand on other lines."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG" or step.is_jump_target]
    return list(_read(steps))


def _read(steps: Sequence[dis.Instruction]) -> Iterator[Lookup]:
    by_name: dict[int, Lookup] = {}  # each with the step before which it comes
    assigned: set[tuple[str, int | None]] = set()  # variables are seen only between lines
    chained = False
    for index, step in enumerate(steps):
        operation, name, line = step.opname, step.argval, _start(step)[0]
        follows, chained = chained and not step.is_jump_target, False
        if lookup := by_name.get(index):
            yield lookup._replace(chained=follows and lookup.chained)
        if step.opcode in dis.haslocal or step.opcode in dis.hasfree:
            names = name if isinstance(name, tuple) else (name,)
            if "STORE" in operation:
                assigned.add((names[0], line))
            chained = "LOAD" in operation and (names[-1], line) not in assigned
            yield Lookup("variable", names[-1], line)
        elif operation == "IMPORT_NAME":
            yield Lookup("import", "." * steps[index - 2].argval + name, line)
        elif operation == "LOAD_GLOBAL" and name in _BY_NAME and (call := _call_by_name(steps, index)):
            by_name[call[0]] = call[1]
        elif operation == "MATCH_CLASS" or (step.opcode in dis.hasname and name in ("format", "format_map")):
            yield Lookup("global", "getattr", line)  # which these call, with names that are not spelled here
        elif _catches_too_much(steps, index):
            yield Lookup("handler", "", _start(steps[index + 1])[0])
        elif operation == "COMPARE_OP" and name in ("==", "!=") and steps[index - 1].opname != "LOAD_CONST":
            yield Lookup("comparison", "", line)
        elif step.opcode in dis.hasname:
            chained = operation.startswith("LOAD")
            yield Lookup("global" if operation.endswith(("GLOBAL", "NAME")) else "attribute", name, line, follows)


def _call_by_name(steps: Sequence[dis.Instruction], first: int) -> tuple[int, Lookup] | None:
    """What the `getattr` at `first` looks up, and before which step. None unless it is called then and there."""
    start, depth = _start(steps[first]), 0
    ends: dict[int, int] = {}  # the last step of each argument, which is the last to leave the stack that deep
    for index, step in enumerate(steps[first + 1 :], first + 1):
        if step.opname.endswith("CALL") and None not in start and _start(step) == start and ends:
            at = ends.get(2, index - 1)  # one step may load both the name and the default
            last = steps[at]
            name = last.argval if last.opname == "LOAD_CONST" else ANY_AT_HAND if "LOAD" in last.opname else ANY
            after_owner = name != ANY_AT_HAND and 1 in ends
            return 1 + (ends[1] if after_owner else at), Lookup("attribute", name, start[0], after_owner, optional=True)
        if step.opcode in dis.hasjrel:
            break
        depth += dis.stack_effect(step.opcode, step.arg)
        ends[depth] = index
    return None


def _catches_too_much(steps: Sequence[dis.Instruction], index: int) -> bool:
    """An `except` for what an operation raises on some values is a branch on those values."""
    if steps[index].opname == "PUSH_EXC_INFO":
        return steps[index + 1].opname == "POP_TOP"  # a bare one
    if steps[index].opname != "CHECK_EXC_MATCH":
        return False
    last = steps[index - 1]
    caught = steps[index - 1 - last.argval : index - 1] if last.opname == "BUILD_TUPLE" else [last]
    return any(step.argval not in ERRORS for step in caught)


def _start(step: dis.Instruction) -> tuple[int | None, int | None]:
    return (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)
