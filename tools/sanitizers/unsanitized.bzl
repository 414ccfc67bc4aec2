"""Keeps the sanitizers out of what runs in a sandbox: their runtimes need a dynamic loader."""

# What the configs `address` and `thread` of .bazelrc set, as it is without them.
_DEFAULTS = {
    "//command_line_option:custom_malloc": None,
    "//command_line_option:extra_toolchains": [],
    "//command_line_option:per_file_copt": [],
    "//command_line_option:platform_suffix": None,
}

def _to_defaults_impl(settings, _attr):
    return _DEFAULTS if settings["//command_line_option:platform_suffix"] else {}

_to_defaults = transition(
    implementation = _to_defaults_impl,
    inputs = ["//command_line_option:platform_suffix"],
    outputs = _DEFAULTS.keys(),
)

def _unsanitized_impl(ctx):
    return [DefaultInfo(files = depset(ctx.files.file))]

unsanitized = rule(
    doc = "A file as the default build makes it.",
    implementation = _unsanitized_impl,
    attrs = {"file": attr.label(allow_files = True, cfg = _to_defaults)},
)
