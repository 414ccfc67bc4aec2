workspace(name = "sandboxd")

load("//tools/bazel:toolchain.bzl", "conda_toolchain")

conda_toolchain(name = "conda")

register_toolchains("@conda//:toolchain")

load("//tools/sanitizers:toolchains.bzl", "instrumenting_toolchains")

instrumenting_toolchains()

# Bazel would download these three, although this build uses only its native rules.
local_repository(
    name = "rules_cc",
    path = "tools/bazel/stubs/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "tools/bazel/stubs/rules_python",
)

local_repository(
    name = "bazel_skylib",
    path = "tools/bazel/stubs/bazel_skylib",
)
