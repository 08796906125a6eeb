"""Sharing at the compiler.

A `wrapper` stands in front of each gcc, clang and nvcc, inside Bazel's sandbox, and works out what the
compile reads. The job's `broker` gives it a slot, and speaks to the cache for it.
"""
