"""What the end-to-end tests share."""

# Test code is not worth optimising: it compiles in half the time without.
TEST_COPTS = ["-O0", "-U_FORTIFY_SOURCE"]

def daemon_test(name, deps = [], data = [], size = "medium", **kwargs):
    """A cc_test that has the harness, GoogleTest's main and the daemon."""
    native.cc_test(
        name = name,
        size = size,
        copts = TEST_COPTS,
        data = data + ["//daemon:sandboxd"],
        deps = deps + ["//integration_tests/harness", "@conda//:gtest_main"],
        **kwargs
    )
