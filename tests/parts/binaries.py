"""What farm's readers find in a file, or in the files that it holds."""

from farm.artifacts.checks import describes_own_code
from farm.artifacts.contents import compiled_files
from farm.artifacts.cuda_code import fat_caps, single_cap


def caps_in(path):
    return {cap for each in compiled_files(path) for cap in fat_caps(each.file) | single_cap(each.file)}


def has_debug_info(path):
    return any(describes_own_code(each.file) for each in compiled_files(path))
