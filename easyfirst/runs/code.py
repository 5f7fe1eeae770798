"""Digests of the code behind each stage of a result. Comments, docstrings and layout are not code."""

from __future__ import annotations

import ast
import functools
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path

from easyfirst import registry
from easyfirst.config import Config
from easyfirst.io import digest
from easyfirst.paths import PACKAGE, SCRIPTS
from easyfirst.runs.own_scores import is_file

Code = dict[str, str]  # a digest for each file, by its name

# A model's own files, and whatever they import, are added to the first two.
_RUNNING_A_MODEL = ("runs/trained_model.py", "runs/splits.py", "data/batches.py", "data/text.py", "data/dataset.py")
_TRAINING = (
    *_RUNNING_A_MODEL,
    *("flat/train.py", "flat/curricula.py", "flat/concreteness.py", "config.py"),
    *("runs/building.py", "runs/fine_tuning.py", "runs/curriculum.py", "runs/difficulties.py", "runs/monitor.py"),
    *("runs/own_scores.py", "runs/wrong_captions.py", "data/readers/words.py"),
    *("runs/self_critical.py", "runs/discriminators.py", "metrics/validation.py", "metrics/bleu.py"),
)
_DECODING = (*_RUNNING_A_MODEL, "runs/decoding.py", "runs/measures.py", "metrics/retrieval.py")
_SCORING = ("metrics/*.py", "runs/scores.py", "data/text.py", "data/language.py")


@functools.cache
def _source(file: Path) -> tuple[str, list[ast.Import | ast.ImportFrom]]:
    """Return a file's digest and its imports. A process reads it once, so a later edit cannot pass for what ran."""
    text = file.read_bytes()
    try:
        tree = ast.parse(text)
    except SyntaxError:  # a file of the user's package that nothing runs
        return digest(text)[:8], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return digest(ast.unparse(tree))[:8], [n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)]


def _files_of(name: str) -> Iterator[tuple[str, Path]]:
    """Find a module and the packages above it, without running any."""
    parts = name.split(".")
    path: list[str] | None = [str(Path.cwd()), *sys.path]
    for end, part in enumerate(parts, 1):
        module = ".".join(parts[:end])
        spec = getattr(sys.modules.get(module), "__spec__", None) or (path and PathFinder.find_spec(part, path))
        if not spec:
            return
        if (spec.origin or "").endswith(".py"):
            yield module, Path(spec.origin or "").resolve()
        path = list(spec.submodule_search_locations or ())


def _imported_by(module: str, file: Path) -> Iterator[str]:
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    for node in _source(file)[1]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif package or not node.level:
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in node.names)


def _is_followed(module: str, file: Path, own_package: str) -> bool:
    """Tell whether a module is one of our models or a file of the user's, and not of an installed library."""
    top = module.partition(".")[0]
    if top == "easyfirst":
        return module.startswith("easyfirst.flat.")
    is_library = top in sys.stdlib_module_names or bool({"site-packages", "dist-packages"} & set(file.parts))
    return top == own_package or (bool(own_package) and not is_library)


def _with_imports(names: Iterable[str], own_package: str) -> dict[str, Path]:
    """Find the files of some modules, and of all that they import."""
    found: dict[str, Path] = {}
    waiting = list(names)
    for name in waiting:
        for module, file in _files_of(name):
            if _is_followed(module, file, own_package) and module not in found:
                found[module] = file
                waiting += _imported_by(module, file)
    return found


def _name(module: str, file: Path) -> str:
    is_package = file.name == "__init__.py"
    return module.removeprefix("easyfirst.flat.").replace(".", "/") + ("/__init__.py" if is_package else ".py")


@functools.cache
def _of_object(name: str) -> Code:
    """Digest the files behind a model or a function. If they import by importlib, all of their package counts."""
    found = registry.import_own(name) if registry.is_own(name) else registry.model_class(name)
    classes = getattr(found, "__mro__", [found])
    package = name.partition(":")[0].partition(".")[0] if registry.is_own(name) else ""
    files = _with_imports([each.__module__ for each in classes], package)
    own = {module: file for module, file in files.items() if module.partition(".")[0] == package}
    if any(each.startswith("importlib") for module, file in own.items() for each in _imported_by(module, file)):
        for folder in map(Path, getattr(sys.modules[package], "__path__", ())):
            paths = (file.relative_to(folder.parent).with_suffix("") for file in folder.rglob("*.py"))
            files |= _with_imports([".".join(path.parts) for path in paths], package)
    return {_name(module, file): _source(file)[0] for module, file in sorted(files.items())}


def _of_ours(patterns: Iterable[str]) -> Code:
    files = [file.resolve() for pattern in patterns for file in sorted(PACKAGE.glob(pattern))]
    return {
        str(file.relative_to(SCRIPTS if file.parent == SCRIPTS else PACKAGE.parent)): _source(file)[0] for file in files
    }


def training(config: Config) -> Code:
    difficulty = config.curriculum.difficulty
    is_function = registry.is_own(difficulty) and not is_file(difficulty)
    return _of_ours(_TRAINING) | _of_object(config.model.name) | (_of_object(difficulty) if is_function else {})


def decoding(config: Config) -> str:
    return digest(_of_ours(_DECODING) | _of_object(config.model.name))[:8]


@functools.cache
def scoring() -> str:
    installed = importlib.util.find_spec("pycocoevalcap") and importlib.metadata.version("pycocoevalcap")
    return digest(_of_ours(_SCORING), installed)[:8]


def after_training(config: Config) -> Code:
    return {"the decoding code": decoding(config), "the scoring code": scoring()}


def changed(recorded: Mapping[str, str] | None, config: Config) -> list[str]:
    """List the parts of a recorded code that differ now. A file that is new cannot have shaped the result."""
    if not recorded:
        return ["code that was not recorded"]
    now = training(config) | after_training(config)
    return [name for name, then in recorded.items() if now.get(name) != then]
