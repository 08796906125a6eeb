import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import descriptor_pool

from farm.cache.wire import cache_pb2 as pb

ROOT = Path(__file__).parents[3]


def generated_files(root):
    return {path.name: path.read_text() for path in (root / "farm/cache/wire").glob("*_pb2.py*")}


def test_the_checked_in_classes_are_what_proto_generates(tmp_path):
    subprocess.run([sys.executable, ROOT / "proto/generate.py", tmp_path], check=True)
    assert generated_files(tmp_path), "nothing was generated"
    assert generated_files(ROOT) == generated_files(tmp_path), "run: python proto/generate.py"


def test_the_classes_stay_out_of_the_default_pool():
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName(pb.ActionResult.DESCRIPTOR.full_name)


def test_fields_that_farm_does_not_define_survive_a_round_trip():
    exit_code_7 = b"\x20\x07"
    assert pb.ActionResult.FromString(exit_code_7).SerializeToString() == exit_code_7
