"""What the wheel holds, and what it asks pip for."""

import ast
import configparser
import shutil
import subprocess
import sys
from email import message_from_bytes
from importlib.metadata import packages_distributions
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests import ROOT

PACKAGE_FILES = [
    path for path in (ROOT / "cvtool").rglob("*") if path.is_file() and "__pycache__" not in path.parts
]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy, so that no earlier build in the checkout can add to it."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("cvtool", "tests", "benchmarks"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=folder, check=True)
    with ZipFile(*folder.glob("dist/*.whl")) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def info(wheel, name):
    (content,) = (content for path, content in wheel.items() if path.endswith(f".dist-info/{name}"))
    return content


def requirements(wheel):
    return list(map(Requirement, message_from_bytes(info(wheel, "METADATA")).get_all("Requires-Dist")))


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    shipped = {name for name in wheel if ".dist-info/" not in name}
    assert shipped == {path.relative_to(ROOT).as_posix() for path in PACKAGE_FILES}
    assert b"Apache License" in info(wheel, "licenses/LICENSE")
    scripts = configparser.ConfigParser()
    scripts.read_string(info(wheel, "entry_points.txt").decode())
    assert scripts["console_scripts"]["cvtool"] == "cvtool.cli.main:main"


def test_every_imported_library_is_declared(wheel):
    imported = set()
    for path in (path for path in PACKAGE_FILES if path.suffix == ".py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    libraries = {name.split(".")[0] for name in imported} - sys.stdlib_module_names - {"cvtool"}
    declared = {canonicalize_name(each.name) for each in requirements(wheel) if '"dev"' not in str(each)}
    providers = packages_distributions()
    assert {"torch", "PIL"} <= libraries
    assert not {
        name for name in libraries if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    }


@pytest.mark.parametrize(
    ("system", "machine", "python", "expected"),
    [
        ("linux", "x86_64", "3.11", {"openvino", "triton"}),
        ("linux", "x86_64", "3.16", set()),
        ("linux", "aarch64", "3.12", {"triton"}),
        ("linux", "ppc64le", "3.12", set()),
        ("darwin", "arm64", "3.13", {"openvino"}),
        ("darwin", "x86_64", "3.11", set()),
    ],
)
def test_accelerators_are_required_only_where_they_have_a_build(wheel, system, machine, python, expected):
    place = {"sys_platform": system, "platform_machine": machine, "python_version": python, "extra": ""}
    needed = {each.name for each in requirements(wheel) if not each.marker or each.marker.evaluate(place)}
    assert needed & {"openvino", "triton"} == expected
