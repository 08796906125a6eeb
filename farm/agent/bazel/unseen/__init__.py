"""What reaches an action without Bazel seeing it: programs, headers, libraries, the CPU, and steps' work.

`mentions` reads what a text names, `checkout` asks that of the source, `contents` hashes what was named,
and `search` follows one name to the next.
"""
