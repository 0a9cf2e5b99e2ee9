"""How `Fleet` declares an operation, and what happens around each call of one."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property, partial
from importlib import import_module
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload

from cicada.operations.callers import Role
from cicada.operations.context import Context
from cicada.store.connection.database import Database

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
First = TypeVar("First", Database, Context)


class _Host(Protocol):
    """What an operation needs of the `Fleet` that it is called on."""

    def _context(self) -> AbstractContextManager[Context]: ...


class Operation(Generic[Arguments, Result]):
    """A function, and the role that it needs. On a `Fleet` it is a method.

    The function's first parameter is `database`, or `context` if it also needs the caller or the
    config. The method takes the others. A local operation acts on this machine.
    """

    def __init__(
        self,
        function: Callable[Concatenate[First, Arguments], Result],
        role: Role,
        *,
        is_local: bool = False,
    ) -> None:
        self._declared: Callable[..., Result] = function
        self.role = role
        self.is_local = is_local

    @property
    def function(self) -> Callable[..., Result]:
        declared = self._declared
        return declared.function if isinstance(declared, _DeferredFunction) else declared

    @overload
    def __get__(self, fleet: None, owner: type) -> Self: ...
    @overload
    def __get__(self, fleet: _Host, owner: type) -> Callable[Arguments, Result]: ...
    def __get__(self, fleet: _Host | None, owner: type) -> Self | Callable[Arguments, Result]:
        return self if fleet is None else partial(self._call, fleet)

    def _call(self, fleet: _Host, /, *arguments: Any, **keywords: Any) -> Result:
        with fleet._context() as context:
            # These come first, so that a refusal names the role that would be enough.
            if keywords.get("show_env"):
                context.caller.require("admin", "Seeing the values of env")
            if keywords.get("parameters") is not None:
                context.caller.require("admin", "Running with other parameters")
            context.caller.require(self.role)
            wants_context = self.function.__code__.co_varnames[0] == "context"
            first = context if wants_context else context.database
            return self.function(first, *arguments, **keywords)


class DeferredModule:
    """Stands in for a module of `operations` that is too slow to import at every start."""

    def __init__(self, name: str) -> None:
        self._name = f"cicada.operations.{name}"

    def __getattr__(self, function: str) -> "_DeferredFunction":
        return _DeferredFunction(self._name, function)


class _DeferredFunction:
    """A function whose module is imported when the function is first needed."""

    def __init__(self, module: str, name: str) -> None:
        self._module = module
        self._name = name

    @cached_property
    def function(self) -> Any:
        return getattr(import_module(self._module), self._name)
