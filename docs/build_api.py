"""Write docs/api.md from the docstrings of the public names: ``make docs``."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
MODULES = ("nearkin", "nearkin.plot", "nearkin.dask")
INTRODUCTION = """\
# API reference

`make docs` builds this page from the docstrings, which `help()` also shows. An entry that several
classes share is given in full once. Methods that come unchanged from scikit-learn, such as `score`,
`get_params` and a transformer's `fit_transform`, are in its documentation.
"""
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.M)
_ENTRY = re.compile(r"^(\S.*)((?:\n(?: .*|(?=\n )))*)", re.M)


def public_objects() -> Iterator[tuple[str, Any]]:
    """Yield every public class and function with its full name."""
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def own_methods(cls: type) -> Iterator[tuple[str, Any]]:
    """Yield a class's public methods that nearkin documents, as the base that does so has them."""
    for name in sorted(name for name in dir(cls) if not name.startswith(("_", "set_"))):
        found = (vars(base).get(name) for base in cls.__mro__ if "nearkin" in base.__module__)
        methods = (inspect.unwrap(getattr(method, "fn", method)) for method in found if method)
        if method := next((m for m in methods if inspect.isfunction(m) and m.__doc__), None):
            yield name, method


def sections(thing: Any) -> dict[str, str]:
    """Return a numpydoc docstring by section. The text before the first has the name ""."""
    parts = ["", *_HEADING.split(inspect.getdoc(thing) or "")]
    return {name: text.strip() for name, text in zip(parts[::2], parts[1::2], strict=True)}


def parameters_of(thing: Any) -> dict[str, inspect.Parameter]:
    is_warning = inspect.isclass(thing) and issubclass(thing, Warning)
    return {} if is_warning else dict(inspect.signature(thing).parameters)


def signature(name: str, thing: Any) -> str:
    parameters = parameters_of(thing).values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def markdown(thing: Any, owner: str, seen: dict[Any, str]) -> Iterator[str]:
    """Yield the paragraphs about one class or function. `seen` names where an entry was given."""
    for heading, text in sections(thing).items():
        if not heading:
            yield text
        elif heading == "Examples":
            yield f"```pycon\n{text}\n```"
        else:
            lines, repeats = [], dict[str, list[str]]()
            for head, body in _ENTRY.findall(text):
                name, _, kind = head.partition(" : ")
                if inspect.isclass(thing) and seen.setdefault((head, body), owner) != owner:
                    repeats.setdefault(seen[head, body], []).append(f"`{name}`")
                    continue
                body = inspect.cleandoc(body).replace("\n", "\n  ").replace("\n  \n", "\n")
                title = f"`{name}` ({kind})" if kind else name if " " in name else f"`{name}`"
                lines.append(f"- {title}: {body}".removesuffix(": "))
            lines += [f"- {', '.join(names)}: as for {link(at)}" for at, names in repeats.items()]
            yield f"**{heading}**\n\n" + "\n".join(lines)


def link(title: str) -> str:
    return f"[{title}](#{title.replace('.', '').lower()})"


def page() -> str:
    seen: dict[Any, str] = {}
    parts = [INTRODUCTION, " · ".join(link(name) for name, _ in public_objects())]
    for name, thing in public_objects():
        parts += [f"## {name}", signature(name.split(".")[-1], thing), *markdown(thing, name, seen)]
        methods = list(own_methods(thing)) if inspect.isclass(thing) else []
        if shared := [link(seen[method]) for _, method in methods if method in seen]:
            parts.append(f"It has these methods too: {', '.join(shared)}.")
        for method_name, method in methods:
            if method not in seen:
                title = seen[method] = f"{name.removeprefix('nearkin.')}.{method_name}"
                parts += [f"### {title}", signature(method_name, method)]
                parts += markdown(method, title, seen)
    text = "\n\n".join(part.strip() for part in parts) + "\n"
    return re.sub(r"(?<!`)``(?!`)", "`", text)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
