"""Programs that are shipped or measured, and tests that link their objects.

Everything else is compiled unoptimised.
"""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load(":batches.bzl", "find_sources", "libraries_beneath", "test_library", "write_batches")

# Applied on top of the toolchain's flags. -O2 implies the two -m flags. With them named, a lower
# level that follows can still use the precompiled header.
OPTIMISED_COPTS = ["-O2", "-D_FORTIFY_SOURCE=2", "-munroll-only-small-loops", "-mvzeroupper"]

# Packages, with all beneath them, whose code mostly waits for others or runs once. They get -Og,
# which compiles in two thirds of the time.
_LIGHTLY_OPTIMISED = [
    "backends/blaxel",
    "backends/cloudflare",
    "backends/daytona",
    "backends/docker",
    "backends/e2b",
    "backends/fake",
    "backends/gvisor",
    "backends/hosted",
    "backends/kubernetes",
    "backends/modal",
    "backends/plugin",
    "backends/runloop",
    "backends/vercel",
    "clients/cli",
    "daemon/agents",
    "daemon/backup",
    "daemon/code",
    "daemon/config",
    "daemon/manifest",
    "daemon/operations",
    "daemon/registry",
    "daemon/service/admin",
    "daemon/service/agent",
    "daemon/service/approval",
    "daemon/service/audit",
    "daemon/service/code",
    "daemon/service/operations",
    "daemon/service/storage",
]

def _is_light(batch):
    return any([(batch.package + "/").startswith(each + "/") for each in _LIGHTLY_OPTIMISED])

_ObjectsInfo = provider(doc = "The libraries that a target's objects stand for.", fields = ["labels"])

def _with_objects(deps, labels, objects):
    """The CcInfo of `deps`, with the linker inputs `objects` in place of the libraries `labels`."""
    whole = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in deps])
    inputs = objects.to_list() + [
        cc_common.create_linker_input(owner = each.owner, user_link_flags = each.user_link_flags) if each.owner in labels else each
        for each in whole.linking_context.linker_inputs.to_list()
    ]
    return CcInfo(
        compilation_context = whole.compilation_context,
        linking_context = cc_common.create_linking_context(linker_inputs = depset(inputs)),
    )

def _optimised_objects_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    tools = {
        "actions": ctx.actions,
        "cc_toolchain": toolchain,
        "feature_configuration": cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain),
    }
    libraries = libraries_beneath(ctx.attr.deps)

    # The fuzzer's toolchain has a level of its own.
    optimisation = OPTIMISED_COPTS if toolchain.compiler == "gcc" else []

    # The linker keeps the first copy of a template, so the light objects come last.
    batches = sorted(write_batches(ctx, libraries), key = _is_light)
    outputs = [
        cc_common.compile(
            name = batch.name,
            srcs = [batch.file],
            compilation_contexts = [batch.context],
            # GCC takes an included source for a header, where anonymous types are suspect.
            user_compile_flags = optimisation + ["-Wno-subobject-linkage"] +
                                 list(batch.copts) + (["-Og"] if _is_light(batch) else []),
            **tools
        )[1]
        for batch in batches
    ]
    linking, _ = cc_common.create_linking_context_from_compilation_outputs(
        name = ctx.label.name,
        compilation_outputs = cc_common.merge_compilation_outputs(compilation_outputs = outputs),
        disallow_dynamic_library = True,
        **tools
    )
    labels = {library.label: None for library in libraries}
    return [_with_objects(ctx.attr.deps, labels, linking.linker_inputs), _ObjectsInfo(labels = labels)]

_optimised_objects = rule(
    implementation = _optimised_objects_impl,
    attrs = {"deps": attr.label_list(aspects = [find_sources], providers = [CcInfo])},
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def optimised_binary(name, srcs, deps, testonly = False, tags = [], **kwargs):
    """A cc_binary that is optimised, together with all that it depends on.

    Args:
      name: The program's name.
      srcs: The file with its main function.
      deps: Its libraries.
      testonly: Whether only tests and benchmarks may use it.
      tags: Of the program and of its objects.
      **kwargs: Passed to cc_binary.
    """
    objects = name + "_objects"
    _optimised_objects(name = objects, deps = deps, testonly = testonly, tags = tags, visibility = ["//visibility:public"])
    native.cc_binary(name = name, srcs = srcs, copts = OPTIMISED_COPTS, testonly = testonly, tags = tags, deps = [objects], **kwargs)

def _borrowed_objects_impl(ctx):
    lender = ctx.attr.objects
    objects = lender[CcInfo].linking_context.linker_inputs
    files = ctx.runfiles().merge_all([dep[DefaultInfo].default_runfiles for dep in ctx.attr.deps])
    return [_with_objects(ctx.attr.deps, lender[_ObjectsInfo].labels, objects), DefaultInfo(runfiles = files)]

_borrowed_objects = rule(
    implementation = _borrowed_objects_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "objects": attr.label(providers = [_ObjectsInfo]),
    },
)

def _borrow(name, program, deps):
    libraries = name + "_libraries"
    _borrowed_objects(
        name = libraries,
        deps = deps,
        objects = program + "_objects",
        testonly = True,
        visibility = ["//visibility:private"],
    )
    return libraries

def program_test(name, program, deps, srcs = [], **kwargs):
    """A cc_test that takes the libraries that it shares with a program from that program's objects.

    So it tests what is shipped, and nothing is compiled twice.

    Args:
      name: The test's name.
      program: The full label of an optimised_binary.
      deps: The libraries whose headers it may include.
      srcs: Its sources. Several are compiled together.
      **kwargs: Passed to cc_test.
    """
    if len(srcs) > 1:
        cases = name + "_cases"
        test_library(name = cases, srcs = srcs, deps = deps, alwayslink = True, visibility = ["//visibility:private"])
        srcs, deps = [], [cases]
    native.cc_test(name = name, srcs = srcs, deps = [_borrow(name, program, deps)], **kwargs)

def test_program(name, program, deps, **kwargs):
    """As program_test, but a cc_binary."""
    native.cc_binary(name = name, deps = [_borrow(name, program, deps)], testonly = True, **kwargs)
