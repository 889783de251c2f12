"""The user's own code, named as `module:name`. Never resolve a name that was read from a file."""

import dataclasses
import functools
import importlib
import importlib.machinery
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeGuard

_WORD = r"[^\W\d]\w*"
_REFERENCE = re.compile(rf"{_WORD}(\.{_WORD})*:{_WORD}")  # a game file has a suffix, and so differs
_named_packages: set[str] = set()


def is_reference(text: object) -> TypeGuard[str]:
    return isinstance(text, str) and _REFERENCE.fullmatch(text) is not None


def resolve(reference: str) -> object:
    """What `module:name` names. As with `python -m`, the current folder is searched first."""
    if not is_reference(reference):
        raise ValueError(f"{reference!r} is not MODULE:NAME, such as mygames:Duel")
    module_name, name = reference.split(":")
    module_name = module_name.removesuffix(".py")
    package, here = module_name.partition(".")[0], str(Path.cwd())
    importlib.invalidate_caches()
    # Only a folder that has the module joins the path: any other may be a stranger's.
    if here not in sys.path and importlib.machinery.PathFinder.find_spec(package, [here]):
        sys.path.insert(0, here)
    _named_packages.add(package)
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # it is the module's own import that failed
        raise ValueError(
            f"{reference}: there is no module {module_name} in this folder or on Python's path"
        ) from None
    if not hasattr(module, name):
        own = [
            key
            for key, value in vars(module).items()
            if key[0] != "_" and not inspect.ismodule(value)
        ]
        where = getattr(module, "__file__", None) or module_name
        raise ValueError(f"{where} has no {name}; it has {', '.join(own[:20]) or 'nothing'}")
    found = getattr(module, name)
    if isinstance(home := getattr(found, "__module__", None), str):
        _named_packages.add(home.partition(".")[0])
    return found


def is_factory(found: object) -> TypeGuard[Callable[..., object]]:
    """Whether it is a class or a function, and not an instance, which may be callable too."""
    return isinstance(found, type | functools.partial) or inspect.isroutine(found)


def arguments_of(found: object) -> dict[str, object]:
    """The options that a factory names, with their defaults. An instance's are its fields."""
    if is_factory(found):
        named = inspect.signature(found).parameters.values()
        return {x.name: x.default for x in named if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)}
    if dataclasses.is_dataclass(found):
        return {x.name: getattr(found, x.name) for x in dataclasses.fields(found) if x.init}
    return {}


def required_by(found: object) -> list[str]:
    return [name for name, x in arguments_of(found).items() if x is inspect.Parameter.empty]


def instantiate(reference: str, found: object, options: Mapping[str, object]) -> object:
    """Call a factory with its options, or change an instance's fields to them."""
    if missing := [name for name in required_by(found) if name not in options]:
        raise ValueError(f"{reference} needs a value for {', '.join(missing)}")
    if is_factory(found):
        return found(**options)
    return dataclasses.replace(found, **options) if options else found  # type: ignore[type-var]


def function_or_made(reference: str, found: object, options: Mapping[str, object]) -> object:
    """A function that needs an argument is no factory here: it is the policy, or the metric."""
    if not isinstance(found, type) and not options and required_by(found):
        return found
    return instantiate(reference, found, options)


def raised_in_named_code(error: BaseException) -> bool:
    """Whether it passed through a module that the user named. Generated methods do not count."""
    packages = _named_packages - {__name__.partition(".")[0]}
    return any(
        frame.f_globals.get("__name__", "").partition(".")[0] in packages
        and not frame.f_code.co_filename.startswith("<")
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )
