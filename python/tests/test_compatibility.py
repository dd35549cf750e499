"""The released Python API. pinned.txt has one fact a line: a new fact passes, and a lost one fails.

To add a release's facts, run this file as a script where that release is installed.
"""

import dataclasses
import importlib
import inspect
from pathlib import Path

import wardsh

PINNED = Path(__file__).with_name("pinned.txt")
ADAPTERS = ["agno", "anthropic", "langchain", "openai_agents", "praisonai"]
PROTOCOLS = ["__bool__", "__str__", "__enter__", "__exit__", "__aenter__", "__aexit__"]


def call_facts(name, function):
    parameters = list(inspect.signature(function).parameters.values())
    yield f"{name} is {'async' if inspect.iscoroutinefunction(function) else 'plain'}"
    for index, parameter in enumerate(parameters):
        place = (
            f"at {index}"
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
            else parameter.kind.name.lower()
        )
        yield f"{name} takes {parameter.name} {place}"
        if parameter.default is None or isinstance(parameter.default, bool | int | float | str):
            yield f"{name} has {parameter.name}={parameter.default!r}"
    # One more would break every caller, so the list is a fact as a whole.
    required = [p.name for p in parameters if p.default is p.empty and not p.kind.name.startswith("VAR_")]
    yield f"{name} requires {required}"


def facts_of(name, thing):
    yield from call_facts(name, thing)
    if dataclasses.is_dataclass(thing):
        yield from (f"{name}.{field.name} is readable" for field in dataclasses.fields(thing))
    for member, value in inspect.getmembers(thing) if inspect.isclass(thing) else []:
        if member.startswith("_") and member not in PROTOCOLS:
            continue
        if isinstance(value, property):
            yield f"{name}.{member} is readable"
        elif inspect.isfunction(value) and value.__module__.startswith("wardsh"):
            yield from call_facts(f"{name}.{member}", value)


def facts():
    public = {name: getattr(wardsh, name) for name in wardsh.__all__}
    for adapter in ADAPTERS:
        module = importlib.import_module(f"wardsh.{adapter}")
        for name, thing in vars(module).items():
            if not name.startswith("_") and getattr(thing, "__module__", None) == module.__name__:
                public[f"{adapter}.{name}"] = thing
    return {fact for name, thing in public.items() for fact in facts_of(name, thing)}


def test_every_pinned_fact_still_holds():
    pinned = set(PINNED.read_text().splitlines())
    assert len(pinned) > 200
    assert sorted(pinned - facts()) == []


if __name__ == "__main__":
    PINNED.write_text("".join(f"{fact}\n" for fact in sorted(facts() | set(PINNED.read_text().splitlines()))))
