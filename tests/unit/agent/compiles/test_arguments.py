import pytest

from farm.agent.compiles import arguments as read


def parsed(line):
    return list(read.read_arguments(line.split()))


@pytest.mark.parametrize(
    "line",
    [
        "-U_FORTIFY_SOURCE -Wall -O2 -std=c++17 -MD -MF a.d -frandom-seed=a.o -iquote . -c a.cc",
        "-fno-canonical-system-headers -Wno-builtin-macro-redefined -no-canonical-prefixes -march=native -g",
        "-x cuda --cuda-gpu-arch=sm_80 --cuda-include-ptx=sm_80 -Xcuda-fatbinary=--compress-all a.cu.cc",
        "-fdebug-prefix-map=/a=. -fprofile-prefix-map=/a=. -gsplit-dwarf -Wa,--noexecstack -fno-profile-arcs",
    ],
)
def test_the_options_of_real_builds_are_covered(line):
    assert read.why_not_covered(parsed(line)) == ""


@pytest.mark.parametrize(
    "option",
    [
        "-fprofile-use=a.gcda",
        "-fauto-profile=a",
        "-fplugin=a.so",
        "-fpass-plugin=a.so",
        "-specs=a",
        "--coverage",
        "-ftime-trace",
        "-fmodule-map-file=a",
        "-include-pch a.pch",
        "-Wp,-MD,a.d",
        "-Xclang -load",
        "-mllvm -anything",
        "--an-option-of-the-future",
    ],
)
def test_an_option_that_may_read_or_write_more_is_named(option):
    assert "may read or write more" in read.why_not_covered(parsed(f"-c a.cc {option}"))


@pytest.mark.parametrize(
    ("line", "language"),
    [("a.c", "c"), ("a.C", "c++"), ("-x c++ a.c", "c++"), ("a.cu", "cuda"), ("a.S", ""), ("-x none a.o", "")],
)
def test_the_language_is_the_drivers(line, language):
    assert read.language_of(parsed(line)) == language


def test_the_preprocessors_options_are_in_the_key_only_where_debug_information_lists_them():
    assert read.words_of(read.shaping_the_code(parsed("-DA -I b -g -MD -MF a.d"))) == ["-g"]
    assert read.words_of(read.shaping_the_code(parsed("-DA -g3"))) == ["-D", "A", "-g3"]


def test_a_response_file_is_split_as_gcc_splits_it():
    text = """-c 'a b.c'\r\n-DA=\\"x\\" "-DB='y'" -o\\ z"""
    assert read.split_response_file(text) == ["-c", "a b.c", '-DA="x"', "-DB='y'", "-o z"]
