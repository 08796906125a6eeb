"""Which extensions are imported, on what a real compiler makes."""

import subprocess
import zipfile

import pytest

from farm.artifacts.wheels import top_level_modules

NAME = "_foo.cpython-312-x86_64-linux-gnu.so"


@pytest.fixture
def modules(tmp_path):
    def modules(source, *flags, name=NAME, beside=("ops/__init__.py",)):
        library, wheel = tmp_path / "library.so", tmp_path / "ops.whl"
        command = ["cc", "-shared", "-fPIC", *flags, "-x", "c", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.write(library, name)
            for each in beside:
                archive.writestr(each, "")
        return top_level_modules(wheel)

    return modules


@pytest.mark.parametrize("name", [NAME, "_foo.abi3.so", f"ops-1.0.data/platlib/{NAME}"])
@pytest.mark.parametrize("flag", ["-g", "-s"])
def test_an_empty_extension_is_not_imported(modules, name, flag):
    assert modules("", flag, name=name) == ["ops"]


def test_an_extension_is_imported_even_if_its_entry_point_is_misnamed_or_hidden(modules):
    assert modules("void* PyInit__foo(void) { return 0; }") == ["_foo", "ops"]
    assert modules("void* PyInit_other(void) { return 0; }") == ["_foo", "ops"]
    hidden = "void* PyModule_New(char*); void* PyInit__foo(void) { return PyModule_New(0); }"
    assert modules(hidden, "-fvisibility=hidden") == ["_foo", "ops"]


def test_an_empty_extension_is_imported_when_the_wheel_has_nothing_else(modules):
    assert modules("", beside=()) == ["_foo"]
