"""Stands in for the documentation-only rule that Bazel's own packages load."""

def bzl_library(**_kwargs):
    pass
