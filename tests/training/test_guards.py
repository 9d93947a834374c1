"""The quick check before a replay notices every way of writing to a dictionary, on the Python at hand."""

import types
from collections import OrderedDict

import pytest

from rl_runner.speed.guards import Guards, Read, evaluate

WHOLE = "tuple({0}.items())"


def guards_of(*spaces):
    guards = Guards(Read(WHOLE, (space,), evaluate(WHOLE, space), True, "", "") for space in spaces)
    assert guards.hold() and guards.hold()
    return guards


@pytest.mark.parametrize("kind", [dict, OrderedDict])
@pytest.mark.parametrize("first", [{}, {"a": 1, "b": 2}])
@pytest.mark.parametrize(
    "edit",
    [
        "d['a'] = 3",
        "d['c'] = 3",
        "d.update({'c': 3})",
        "d |= {'c': 3}",
        "d.setdefault('c', 3)",
        "d.__init__({'c': 3})",
        "d.clear(); d.update({'c': 3})",
        "d.popitem() if d else d.update(c=3)",
        "d['a'] = d.pop('a', 0)",
    ],
)
def test_an_edit_of_a_dictionary_is_noticed(kind, first, edit):
    guards = guards_of(space := kind(first))
    exec(edit, {"d": space})
    assert not guards.hold()


def test_so_is_a_new_order():
    guards = guards_of(space := OrderedDict(a=1, b=2))
    space.move_to_end("a")
    assert not guards.hold()


@pytest.mark.parametrize("owner", ["Plain()", "types.SimpleNamespace()", "types.ModuleType('m')", "lambda: 0"])
@pytest.mark.parametrize("edit", ["owner.x = value", "setattr(owner, 'x', value)", "owner.x = 0; del owner.x"])
def test_so_is_an_attribute_that_python_has_learned_to_store_quickly(owner, edit):
    names = {"types": types, "Plain": type("Plain", (), {})}
    exec(f"def store(owner, value): {edit}", names)
    for looked_into in (False, True):
        others = [eval(owner, names) for _ in range(200)]
        for other in others:
            other.x = other.y = 0
            if looked_into:
                vars(other)
        guards = guards_of(vars(others[-1]))
        for other in others:
            names["store"](other, 1)
        assert not guards.hold()


def test_so_is_a_global():
    names = {"x": 0}
    exec("def store(value):\n global x\n x = value", names)
    for _ in range(200):
        names["store"](0)
    guards = guards_of(names)
    names["store"](1)
    assert not guards.hold()


def test_a_dictionary_that_is_written_to_elsewhere_stays_guarded_and_so_do_the_others():
    busy, quiet = {"read": 1, "count": 0}, {"read": 1}
    guards = Guards(Read("{0}[{1}]", (space, "read"), 1, False, "", "") for space in (busy, quiet))
    for space in (busy, quiet):
        for _ in range(3):
            busy["count"] += 1
            assert guards.hold()
        space["read"] = 2
        assert not guards.hold() and not guards.hold()
        space["read"] = 1
        assert guards.hold()
