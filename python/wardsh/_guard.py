"""`guard`: call and result checks around a function of one's own."""

import functools
import inspect
import logging
from collections.abc import Callable, Collection
from typing import Any, Literal, overload

from ._annotations import fits, resolved
from ._calls import SHELL_ARGUMENTS
from ._hooks import in_shape_of
from ._results import Screening
from ._ward import Ward, as_tuple

Function = Callable[..., Any]
Refusal = dict[str, object]
# Parameters that frameworks fill with their own objects. Those may hold API keys, and are not checked.
_INJECTED = frozenset({"self", "cls", "agent", "team", "run_context", "ctx", "fc"})
_JSON_TYPES = (str, int, float, list, dict, type(None))


class _Refused(Exception):
    def __init__(self, reason: str, error: str, hints: list[str]) -> None:
        self.refusal: Refusal = {
            "success": False,
            "status": "blocked",
            "error": error,
            "block_reason": reason,
            "fix_hints": hints,
        }


@overload
def guard(function: Function, /) -> Function: ...
@overload
def guard(
    *,
    ward: Ward | None = None,
    unknown_arguments: Literal["drop", "refuse"] = "drop",
    shell_arguments: Collection[str] = SHELL_ARGUMENTS,
) -> Callable[[Function], Function]: ...
def guard(
    function: Function | None = None,
    /,
    *,
    ward: Ward | None = None,
    unknown_arguments: Literal["drop", "refuse"] = "drop",
    shell_arguments: Collection[str] = SHELL_ARGUMENTS,
) -> Function:
    """Check each call to a tool function, and clean its result. The function is not confined.

    A refusal is returned as a dict with `success`, `status`, `error`, `block_reason` and `fix_hints`.

    Args:
        ward: The profile, workspace and approver to use.
        unknown_arguments: What becomes of a call with arguments that the function does not take.
        shell_arguments: The parameters that hold bash.
    """
    if unknown_arguments not in ("drop", "refuse"):
        raise ValueError(f'unknown_arguments is "drop" or "refuse", not {unknown_arguments!r}')
    names = as_tuple("shell_arguments", shell_arguments)

    def decorate(function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("guard cannot check a generator's output; return the whole result")
        parameters = _Parameters(function, drops_unknown=unknown_arguments == "drop")
        if shell_arguments is not SHELL_ARGUMENTS and (missing := parameters.unknown(names)):
            raise TypeError(f"{function.__name__} has no parameter {missing[0]!r}")
        wrap = _around_coroutine if inspect.iscoroutinefunction(function) else _around_function
        wrapper = functools.wraps(function)(wrap(function, parameters, ward or Ward(), names))
        # Stops agno from adding pydantic validation, which would convert or reject arguments first.
        wrapper.__dict__["_wrapped_for_validation"] = True
        return wrapper

    return decorate if function is None else decorate(function)


class _Parameters:
    """A guarded function's signature, against which each call is validated."""

    def __init__(self, function: Function, *, drops_unknown: bool) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        self._drops_unknown = drops_unknown
        self._usage = f"Call it as {function.__name__}{self._signature}."

    def unknown(self, names: Collection[str]) -> list[str]:
        known = self._signature.parameters
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
            return []
        return [name for name in names if name not in known]

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        if unknown := self.unknown(kwargs):
            if not self._drops_unknown:
                raise _Refused("ghost_arguments", f"unknown arguments: {', '.join(unknown)}", [self._usage])
            logging.getLogger("wardsh").warning(
                "Dropped %r from a call to %s", unknown, self._function.__name__
            )
        try:
            call = self._signature.bind(*args, **{key: kwargs[key] for key in kwargs if key not in unknown})
        except TypeError as error:
            raise _Refused("validation_error", str(error), [self._usage]) from None
        hints = [
            f"`{name}` must be {inspect.formatannotation(wanted)}, not {type(value).__name__}."
            for name, given in call.arguments.items()
            if (wanted := self._annotations.get(name))
            for value in self._values(name, given)
            if not fits(value, wanted)
        ]
        if hints:
            raise _Refused("validation_error", "an argument has the wrong type", hints)
        return call

    def from_model(self, call: inspect.BoundArguments) -> dict[str, object]:
        """The arguments by name, without the objects that a framework added."""
        arguments: dict[str, object] = {}
        for name, value in call.arguments.items():
            if self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                # A key may repeat the name of a positional parameter, and must not hide its value.
                arguments |= {f"{name}.{key}" if key in arguments else key: value[key] for key in value}
            else:
                arguments[name] = value
        return {
            name: value
            for name, value in arguments.items()
            if name not in _INJECTED or isinstance(value, _JSON_TYPES)
        }

    @functools.cached_property
    def _annotations(self) -> dict[str, Any]:
        # Read at the first call, when the names that they refer to exist.
        return resolved(self._function)

    def _values(self, name: str, given: Any) -> Collection[object]:
        kind = self._signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            return list(given.values())
        return list(given) if kind is inspect.Parameter.VAR_POSITIONAL else [given]


def _around_function(
    function: Function, parameters: _Parameters, ward: Ward, names: Collection[str]
) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            call = parameters.bind(args, kwargs)
            arguments = parameters.from_model(call)
            _require(ward.check_call(function.__name__, arguments, shell_arguments=names), "policy_violation")
            result = function(*call.args, **call.kwargs)
            return in_shape_of(result, _require(ward.check_result(result), "output_sanitized"))
        except _Refused as refused:
            return refused.refusal

    return wrapper


def _around_coroutine(
    function: Function, parameters: _Parameters, ward: Ward, names: Collection[str]
) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            call = parameters.bind(args, kwargs)
            arguments = parameters.from_model(call)
            screening = await ward.acheck_call(function.__name__, arguments, shell_arguments=names)
            _require(screening, "policy_violation")
            result = await function(*call.args, **call.kwargs)
            return in_shape_of(result, _require(await ward.acheck_result(result), "output_sanitized"))
        except _Refused as refused:
            return refused.refusal

    return wrapper


def _require(screening: Screening, usual_reason: str) -> Screening:
    if screening.ok:
        return screening
    reasons = {
        "wardsh-failed": "sandbox_error",
        "bad-request": "validation_error",
        "rate-limit": "rate_limit",
    }
    reason = next((reasons[each.rule] for each in screening.findings if each.rule in reasons), usual_reason)
    raise _Refused(reason, screening.onward, [finding.hint for finding in screening.findings])
