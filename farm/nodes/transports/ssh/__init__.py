"""The transport to a node behind sshd."""
