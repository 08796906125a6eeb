"""How a job calls Bazel: its flags, salts, rc files, output base and server."""
