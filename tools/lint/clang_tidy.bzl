"""Runs clang-tidy in actions, so that Bazel caches the verdicts."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("//tools/bazel:batches.bzl", "find_sources", "libraries_beneath", "write_batches")
load("//tools/bazel:toolchain.bzl", "flags_for_clang")

# Set for whatever depends on Protocol Buffers. Those files spend most of their time on headers, so
# they get them precompiled. For the others that is slower.
_PROTOBUF = "PROTOBUF_USE_DLLS"

def _program(ctx, name):
    """The path of one of Clang's programs, which changes with its version."""
    return "{}/{}".format(ctx.var.get("CLANG_PROGRAMS"), name)

def _files_to_check(ctx):
    joined = getattr(ctx.rule.files, "textual_hdrs", [])  # The sources of a test_library.
    own = ctx.rule.files.srcs + getattr(ctx.rule.files, "hdrs", []) + joined
    written = [file for file in own if file.is_source and file.extension in ["cc", "h"]]
    if ctx.attr.only:
        return [file for file in written if file.path in ctx.attr.only.split(",")]
    if joined:
        return ctx.rule.files.srcs

    # A header is checked with each source that includes it, and by itself if its target has none.
    return [file for file in written if file.extension == "cc"] or written

def _compiler_flags(ctx, context):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        include_directories = context.includes,
        preprocessor_defines = context.defines,
        quote_include_directories = context.quote_includes,
        system_include_directories = context.system_includes,
    )
    flags = cc_common.get_memory_inefficient_command_line(
        action_name = ACTION_NAMES.cpp_compile,
        feature_configuration = features,
        variables = variables,
    )

    # Without GCC's precompiled header.
    forced = flags.index("-include")
    flags = flags[:forced] + flags[forced + 2:]

    # Warnings are the business of the real compiler.
    prefix, _, compiler = toolchain.compiler_executable.rpartition("/bin/")
    return flags + flags_for_clang(prefix, compiler.removesuffix("-gcc")) + ["-w"]

def _precompiled_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pch")
    context = cc_common.create_compilation_context(defines = depset([_PROTOBUF]))
    ctx.actions.run_shell(
        arguments = [ctx.file.header.path, _program(ctx, "clang-22"), "-o", output.path] +
                    _compiler_flags(ctx, context),
        # With no path and no times in it, it also suits another clone.
        command = '"${@:2}" -fpch-instantiate-templates -Xclang -fno-pch-timestamp -xc++-header - <"$1"',
        inputs = [ctx.file.header],
        mnemonic = "ClangPrecompile",
        outputs = [output],
    )
    return [DefaultInfo(files = depset([output]))]

precompiled_for_clang = rule(
    implementation = _precompiled_impl,
    attrs = {"header": attr.label(allow_single_file = True)},
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def _check(ctx, file, context):
    """Returns a file that can be built only if clang-tidy finds nothing in `file`."""
    flags = ["-xc++"] + _compiler_flags(ctx, context)
    inputs = [file, ctx.file._config]
    if _PROTOBUF in context.defines.to_list():
        inputs.append(ctx.file._precompiled)
        flags += ["-include-pch", ctx.file._precompiled.path]
    more_flags = [] if file.is_source else ["--checks=-bugprone-suspicious-include"]
    verdict = ctx.actions.declare_file("_tidy/{}/{}.passed".format(ctx.label.name, file.short_path))
    ctx.actions.run_shell(
        arguments = [verdict.path, _program(ctx, "clang-tidy"), "--quiet"] + more_flags +
                    ["--config-file=" + ctx.file._config.path, file.path, "--"] + flags,
        command = 'report=$("${@:2}" 2>&1) && touch "$1" || { echo "$report"; exit 1; }',
        inputs = depset(inputs, transitive = [context.headers]),
        mnemonic = "ClangTidy",
        outputs = [verdict],
        progress_message = "Checking " + file.short_path,
    )
    return verdict

_CHECKER = {
    "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    "_precompiled": attr.label(default = ":precompiled", allow_single_file = True),
}

_CheckedInfo = provider(doc = "The libraries that are checked in batches.", fields = ["labels"])

def _checked_in_batches_impl(ctx):
    libraries = libraries_beneath(ctx.attr.programs)
    verdicts = [_check(ctx, batch.file, batch.context) for batch in write_batches(ctx, libraries)]
    return [
        _CheckedInfo(labels = {library.label: None for library in libraries}),
        OutputGroupInfo(clang_tidy = depset(verdicts)),
    ]

checked_in_batches = rule(
    doc = "Checks the libraries of some programs package by package, as they are compiled.",
    implementation = _checked_in_batches_impl,
    attrs = _CHECKER | {"programs": attr.label_list(aspects = [find_sources])},
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def _clang_tidy_impl(target, ctx):
    if ctx.rule.kind not in ["cc_binary", "cc_library", "cc_test"]:
        return []
    if not ctx.attr.only and target.label in ctx.attr._batches[_CheckedInfo].labels:
        return []
    context = target[CcInfo].compilation_context
    verdicts = [_check(ctx, file, context) for file in _files_to_check(ctx)]
    return [OutputGroupInfo(clang_tidy = depset(verdicts))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = _CHECKER | {
        "only": attr.string(doc = "Files to check, separated by commas. All if empty."),
        "_batches": attr.label(default = ":batches"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
