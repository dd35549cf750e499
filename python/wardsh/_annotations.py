"""Checks a value against a type annotation, strictly: "1" and True are no integers."""

import contextlib
import inspect
import types
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any


def resolved(function: Callable[..., Any]) -> dict[str, Any]:
    """A function's annotations as objects, without those that name an import only for type checkers."""
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    found: dict[str, Any] = {}
    for name, annotation in inspect.get_annotations(function).items():
        with contextlib.suppress(NameError):
            found |= typing.get_type_hints(types.SimpleNamespace(__annotations__={name: annotation}), scope)
    return found


def fits(value: object, annotation: Any) -> bool:
    """Whether the value has this type. Also true if that cannot be checked, as with a type variable."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return fits(value, parts[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, part) for part in parts)
    if origin is typing.Literal:
        return any(type(value) is type(part) and value == part for part in parts)
    if annotation is None:
        return value is None
    if annotation in (int, float):
        return isinstance(value, int | annotation) and not isinstance(value, bool)
    if typing.is_typeddict(annotation):
        return isinstance(value, dict) and annotation.__required_keys__ <= value.keys()
    try:
        if not isinstance(value, origin or annotation):
            return False
    except TypeError:
        return True
    return _items_fit(value, origin, parts)


def _items_fit(value: object, origin: Any, parts: tuple[Any, ...]) -> bool:
    if isinstance(value, Mapping) and len(parts) == 2:
        return all(fits(key, parts[0]) and fits(item, parts[1]) for key, item in value.items())
    if isinstance(value, tuple) and origin is tuple and parts and parts[-1] is not ...:
        return len(value) == len(parts) and all(map(fits, value, parts))
    if isinstance(value, Collection) and parts:
        return all(fits(item, parts[0]) for item in value)
    return True
