"""Turns any tool's arguments into the fields of `check` requests."""

import dataclasses
import enum
import json
import os
import shlex
from collections.abc import Collection, Mapping

SHELL_ARGUMENTS = ("command", "commands", "cmd")
_DIRECTORY_ARGUMENTS = ("cwd", "workdir")


def canonical(value: object) -> str:
    """JSON on one line, with sorted keys, no spaces, and no escapes that JSON does not need."""
    return json.dumps(_plain(value), sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _plain(value: object) -> object:
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        plain = {key if isinstance(key, str) else canonical(key): _plain(item) for key, item in value.items()}
        if len(plain) != len(value):
            raise ValueError("two keys are the same in JSON")
        return plain
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=canonical)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if callable(dump := getattr(value, "model_dump", None)):
        return _plain(dump())
    return str(value)


def as_mapping(arguments: object) -> Mapping[str, object]:
    """The arguments as plain data. Models' APIs give them as an object, or as its JSON text."""
    plain = _plain(json.loads(arguments) if isinstance(arguments, str) else arguments)
    if not isinstance(plain, dict):
        raise ValueError("they are no JSON object")
    return plain


def split(
    arguments: Mapping[str, object], shell_arguments: Collection[str]
) -> tuple[list[str], dict[str, str]]:
    """Splits a call into its commands, and the `arguments` and `directory` to check each with.

    A call with no command gives one empty command, so that its arguments are still checked.
    """
    names = [name for name in shell_arguments if arguments.get(name) is not None]
    commands = [command for name in names for command in _commands(name, arguments[name])]
    program, words = arguments.get("command", arguments.get("cmd")), arguments.get("args")
    if commands and isinstance(program, str) and isinstance(words, list):
        # Also judge them together: `rm` and `-rf /` are each harmless alone.
        commands.append(f"{program} {shlex.join(map(str, words))}")
    others = {name: value for name, value in arguments.items() if name not in names}
    context = {"arguments": canonical(others)} if others or not commands else {}
    for name in _DIRECTORY_ARGUMENTS:
        if commands and isinstance(directory := others.get(name), str) and directory:
            # Tools commonly expand a leading `~`. Otherwise a second directory is relative to the first.
            start = "" if directory.split("/")[0] == "~" else context.get("directory", "")
            context["directory"] = os.path.join(start, directory)
    if others:
        # Beside other arguments, a blank command counts as none.
        commands = [command if command.strip(" \t\n") else "" for command in commands]
    return commands or [""], context


def _commands(name: str, value: object) -> list[str]:
    if isinstance(value, str):
        return [value]
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return value if name == "commands" else [shlex.join(value)]
    raise ValueError(f"`{name}` is neither a string nor a list of strings")
