"""The daemon's unit tests."""

def unit_test(name, deps, data = []):
    """Defines the test in `name`.cc, unoptimised because that halves the time to compile it."""
    native.cc_test(
        name = name,
        size = "medium",
        srcs = [name + ".cc"],
        copts = ["-O0", "-U_FORTIFY_SOURCE"],
        data = data,
        deps = deps + ["//daemon/testing:fixtures"],
    )
