"""The repository @conda: the compiler and one target per library, from a conda-forge prefix."""

load(":optimised.bzl", "OPTIMISED_COPTS")

_TRIPLE = "x86_64-conda-linux-gnu"

# Target name to pkg-config packages. Headers come from the prefix, as system headers.
_LIBRARIES = {
    "absl": [
        "absl_btree",
        "absl_check",
        "absl_cord",
        "absl_flat_hash_map",
        "absl_flat_hash_set",
        "absl_random_random",
        "absl_status",
        "absl_statusor",
        "absl_str_format",
        "absl_strings",
        "absl_synchronization",
        "absl_time",
    ],
    "boost_headers": [],
    "cli11": [],
    "crypto": ["libcrypto"],
    "curl": ["libcurl"],
    "grpc": ["grpc++", "protobuf"],
    "gtest": ["gmock"],
    "gtest_main": ["gmock_main"],
    "json": [],
    "libarchive": ["libarchive"],
    "opentelemetry": ["opentelemetry_exporter_otlp_http", "opentelemetry_resources", "opentelemetry_trace"],
    "prometheus": ["prometheus-cpp-core"],
    "protobuf": ["protobuf"],
    "seccomp": ["libseccomp"],
    "spdlog": ["spdlog"],
    "sqlite": ["sqlite3"],
    "ssl": ["libssl", "libcrypto"],
    "toml": [],
    "yaml": ["yaml-cpp"],
}

_COMPILE_FLAGS = [
    "-fstack-protector-strong",
    "-ffunction-sections",
    "-fdata-sections",
    # Leaves out the printing of <chrono>'s types, which would cost every file half a second.
    "-D_GLIBCXX_CHRONO_IO_H",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-Wno-missing-field-initializers",
    "-Wno-maybe-uninitialized",  # It fires falsely on the frames of coroutines.
    # These fire falsely on a std::string that comes from a precompiled header.
    "-Wno-array-bounds",
    "-Wno-stringop-overflow",
    "-Wno-stringop-overread",
]
_OPT_FLAGS = ["-DNDEBUG", "-D_GLIBCXX_ASSERTIONS"]  # optimised.bzl adds the optimisation.

# The ways in which precompiled.h is compiled. GCC picks the one that suits a file's flags, and
# reads the header as text if none does.
_PRECOMPILED = {
    "optimised": OPTIMISED_COPTS,
    "optimised_protobuf": OPTIMISED_COPTS + ["-DPROTOBUF_USE_DLLS"],
    "plain": [],
    "plain_protobuf": ["-DPROTOBUF_USE_DLLS"],
}

_LIBRARY = """
cc_library(name = "{name}", defines = {defines}, linkopts = {linkopts})
"""

_BUILD = """
load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")

package(default_visibility = ["//visibility:public"])

exports_files(["protoc", "grpc_cpp_plugin"])

cc_library(name = "grpc_reflection", linkopts = ["-lgrpc++_reflection"], deps = [":grpc"])

filegroup(name = "no_files")

filegroup(name = "precompiled", srcs = ["precompiled.h"])

cc_toolchain_config(
    name = "config",
    abi_libc_version = "2.34",
    abi_version = "gcc",
    compile_flags = {compile_flags},
    compiler = "{compiler}",
    cpu = "k8",
    # Not the whole prefix: Bazel's own folders lie in it, and it does not track these headers.
    cxx_builtin_include_directories = ["{prefix}/include", "{prefix}/lib", "{prefix}/{triple}"] + {own_headers},
    cxx_flags = ["-std=c++20", "-include", "external/{name}/precompiled.h"],
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = [
        "-B{prefix}/bin", "-fuse-ld=mold", "-L{prefix}/lib",
        "-Wl,--as-needed,--gc-sections,-z,relro,-z,now,-z,noexecstack",
    ] + {link_flags},
    link_libs = ["-lstdc++", "-lm"],
    opt_compile_flags = {opt_flags},
    target_libc = "glibc",
    target_system_name = "local",
    tool_paths = {tool_paths},
    toolchain_identifier = "{name}",
    unfiltered_compile_flags = {last_flags},
)

cc_toolchain(
    name = "cc",
    all_files = ":precompiled",
    compiler_files = ":precompiled",
    dwp_files = ":no_files",
    linker_files = ":no_files",
    objcopy_files = ":no_files",
    strip_files = ":no_files",
    toolchain_config = ":config",
)

toolchain(
    name = "toolchain",
    toolchain = ":cc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
"""

def _pkg_config(ctx, prefix, option, packages):
    if not packages:
        return []
    result = ctx.execute(
        [prefix + "/bin/pkg-config", option] + packages,
        environment = {"PKG_CONFIG_PATH": prefix + "/lib/pkgconfig"},
    )
    if result.return_code != 0:
        fail("pkg-config {}: {}".format(" ".join(packages), result.stderr))
    return [flag for flag in result.stdout.strip().split(" ") if flag]

def _precompile(ctx, compiler, flags, last_flags):
    ctx.report_progress("Precompiling headers")
    command = [compiler] + flags + _OPT_FLAGS + ["-std=c++20", "-fPIC", "-xc++-header"]
    script = "mkdir precompiled.h.gch; " + " ".join([
        '"$@" {} precompiled.h -o precompiled.h.gch/{} &'.format(" ".join(extra + last_flags), name)
        for name, extra in _PRECOMPILED.items()
    ]) + " wait"
    errors = ctx.execute(["sh", "-c", script, "sh"] + command).stderr
    if errors:
        fail("precompiling headers: " + errors)

def flags_for_clang(prefix, triple):
    """Has Clang use the C and C++ libraries of the GCC in `prefix`."""
    return [
        "--target=" + triple,
        "--gcc-toolchain=" + prefix,
        "--sysroot={}/{}/sysroot".format(prefix, triple),
    ]

def _prefix_in(ctx, variable):
    return ctx.getenv(variable) or fail(variable + " is not set; run Bazel through tools/dev")

def _conda_toolchain_impl(ctx):
    prefix = _prefix_in(ctx, "SANDBOXD_TOOLCHAIN")
    for program in ["protoc", "grpc_cpp_plugin"]:
        ctx.symlink("{}/bin/{}".format(prefix, program), program)
    tools = ["ar", "cpp", "gcc", "gcov", "ld", "llvm-cov", "nm", "objcopy", "objdump", "strip"]
    tool_paths = {tool: "{}/bin/{}-{}".format(prefix, _TRIPLE, tool) for tool in tools}
    compile_flags = ["-isystem", prefix + "/include"] + _COMPILE_FLAGS
    header = ctx.read(ctx.attr.first_header) if ctx.attr.first_header else ""
    link_flags, own_headers = ctx.attr.link_flags, []
    if ctx.attr.clang_variable:
        clang = _prefix_in(ctx, ctx.attr.clang_variable)
        tool_paths["gcc"] = clang + "/bin/clang-22"
        own_headers = [clang + "/lib"]
        compile_flags += flags_for_clang(prefix, _TRIPLE)
        link_flags = link_flags + flags_for_clang(prefix, _TRIPLE) + ["-Wl,-rpath,{}/lib".format(prefix)]
        ctx.file("precompiled.h", header, executable = False)
    else:
        ctx.file("precompiled.h", header + ctx.read(Label(":precompiled.h")), executable = False)
        _precompile(ctx, tool_paths["gcc"], compile_flags, ctx.attr.last_flags)
    build = _BUILD.format(
        name = ctx.name,
        compile_flags = compile_flags,
        compiler = "clang" if ctx.attr.clang_variable else "gcc",
        last_flags = ctx.attr.last_flags,
        link_flags = link_flags,
        own_headers = own_headers,
        opt_flags = _OPT_FLAGS,
        prefix = prefix,
        triple = _TRIPLE,
        tool_paths = tool_paths,
    )
    for name, packages in _LIBRARIES.items():
        cflags = _pkg_config(ctx, prefix, "--cflags-only-other", packages)
        build += _LIBRARY.format(
            name = name,
            defines = {flag[2:]: None for flag in cflags if flag.startswith("-D")}.keys(),
            linkopts = _pkg_config(ctx, prefix, "--libs-only-l", packages),
        )
    ctx.file("BUILD.bazel", build)

conda_toolchain = repository_rule(
    implementation = _conda_toolchain_impl,
    attrs = {
        "clang_variable": attr.string(doc = "Names a prefix whose Clang takes the place of GCC."),
        "first_header": attr.label(doc = "Comes before all else in each file."),
        "last_flags": attr.string_list(doc = "For the compiler, after those of each target."),
        "link_flags": attr.string_list(),
    },
)
