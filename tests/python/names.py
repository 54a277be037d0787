"""Describes the package's public names, one fact a line. A later release may only add facts."""

import dataclasses
import inspect


def parameters(name, function):
    positional = 0
    for each in inspect.signature(function).parameters.values():
        if each.kind == each.VAR_KEYWORD:
            yield f"{name} takes any keyword"
        elif each.kind != each.VAR_POSITIONAL and each.name != "self":
            default = "" if each.default is each.empty else f"={each.default!r}"
            place = "by name" if each.kind == each.KEYWORD_ONLY else f"at {positional}"
            positional += each.kind != each.KEYWORD_ONLY
            yield f"{name} {'takes' if default else 'needs'} {each.name}{default} {place}"


def members(name, kind):
    for base in kind.__mro__[1:-1]:
        if not base.__name__.startswith("_"):
            yield f"{name} is a {base.__name__}"
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else []
    for field in {*(each.name for each in fields), *inspect.get_annotations(kind)}:
        if not field.startswith("_"):
            yield f"{name} has {field}"
    if issubclass(kind, BaseException | dict):
        return
    for member, value in inspect.getmembers(kind):
        is_own = str(getattr(value, "__module__", "")).startswith("conebeam")
        if member == "__init__" and is_own:
            yield from parameters(name, value)
        elif member in ("__len__", "__enter__", "__exit__") or not member.startswith("_"):
            yield f"{name} has {member}"
            if inspect.isroutine(value) and is_own:
                yield from parameters(f"{name}.{member}", value)


def describe(package):
    for name in package.__all__:
        value = getattr(package, name)
        yield f"{name} exists"
        yield from members(name, value) if inspect.isclass(value) else parameters(name, value)
