"""A Griffe extension for `make docs`, which lists a `@frozen` class's settings in one table.

A class documents only the fields that it adds or changes. The table also has those that it
inherits, and each one's default, which is read from the source.
"""

import contextlib
import re

import griffe


class SettingsTables(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:  # Griffe highlights doctests only under the plural
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)

    def on_function(self, *, func: griffe.Function, **_: object) -> None:
        """A default that is a named number is shown as that number."""
        for parameter in func.parameters:
            path = getattr(parameter.default, "canonical_path", "")
            if path.startswith(func.package.name) and path.rpartition(".")[2].isupper():
                with contextlib.suppress(KeyError):  # Griffe skips `A, B = 1, 2`
                    parameter.default = func.modules_collection[path].value

    def on_class(self, *, cls: griffe.Class, **_: object) -> None:
        if not cls.docstring or not any(str(x.value) == "frozen" for x in cls.decorators):
            return
        lineage = [*reversed(cls.mro()), cls]
        fields = {x.name: x for base in lineage for x in base.members.values() if _is_field(x)}
        described = {x.name: x.description for base in lineage for x in _attributes(base)}
        rows = [
            griffe.DocstringParameter(
                name,
                description=described.get(name, ""),
                annotation=field.annotation,
                value=_argument(field.value, "default") if _is_marked(field) else field.value,
            )
            for name, field in fields.items()
            if not str(field.value).startswith(("derived(", "untraced(")) and name[0] != "_"
        ]
        if all(row.value is None for row in rows):  # a record that the library returns
            return
        sections = cls.docstring.parse("google")
        place = next((i for i, x in enumerate(sections) if x.kind != "text"), len(sections))
        sections.insert(place, griffe.DocstringSectionParameters(rows))
        listed = {row.name for row in rows}
        for section in sections:
            if section.kind == "attributes":
                section.value = [x for x in section.value if x.name not in listed]
        cls.docstring.parsed = [x for x in sections if x.value]


def _is_field(member: griffe.Object | griffe.Alias) -> bool:
    is_attribute = isinstance(member, griffe.Attribute) and "property" not in member.labels
    return is_attribute and member.annotation is not None and "instance-attribute" in member.labels


def _is_marked(field: griffe.Attribute) -> bool:
    return str(field.value).startswith("static(")


def _argument(call: griffe.ExprCall, name: str) -> griffe.Expr | str | None:
    return next((x.value for x in call.arguments if x.name == name), None)


def _attributes(cls: griffe.Class) -> list[griffe.DocstringAttribute]:
    sections = cls.docstring.parse("google") if cls.docstring else []
    return [x for section in sections if section.kind == "attributes" for x in section.value]
