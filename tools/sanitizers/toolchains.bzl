"""The toolchains of the configs `address`, `thread` and `fuzz`. Each is made only when it is used."""

load("//tools/bazel:toolchain.bzl", "conda_toolchain")

# The check of vptr needs the type information of classes that the libraries do not export.
_UNDEFINED = ["-fsanitize=undefined", "-fno-sanitize=vptr", "-fno-sanitize-recover=all"]

def _toolchain(name, flags, **kwargs):
    conda_toolchain(
        name = name,
        first_header = "//tools/sanitizers:plain_libraries.h",
        # Warnings are the business of the default build, and fortified calls bypass the checks.
        last_flags = flags + ["-w", "-U_FORTIFY_SOURCE", "-fno-omit-frame-pointer"],
        **kwargs
    )

def instrumenting_toolchains(name = "conda"):
    """Defines the repositories `name`_address, `name`_thread and `name`_fuzz."""
    _toolchain(
        name = name + "_address",
        flags = ["-fsanitize=address"] + _UNDEFINED + [
            # With these, GCC no longer takes Abseil's comparisons of addresses for constants.
            "-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute",
            "-g1",
        ],
        # UBSan's shared runtime ignores log_path beside ASan's.
        link_flags = ["-fsanitize=address,undefined", "-static-libasan", "-static-libubsan"],
    )
    _toolchain(
        name = name + "_thread",
        flags = ["-fsanitize=thread", "-g1"],
        link_flags = ["-fsanitize=thread", "-static-libtsan"],
    )
    _toolchain(
        name = name + "_fuzz",
        clang_variable = "SANDBOXD_FUZZ_TOOLCHAIN",
        flags = ["-fsanitize=fuzzer-no-link,address"] + _UNDEFINED + [
            "-fclang-abi-compat=17",  # Later ones mangle Abseil's templates unlike the libraries.
            "-gline-tables-only",
            "-O1",
        ],
        link_flags = ["-fsanitize=fuzzer,address,undefined", "-fsanitize-link-c++-runtime"],
    )
