"""Small static programs and scripts, carried inside the daemon."""

load("//tools/sanitizers:unsanitized.bzl", "unsanitized")

STATIC_LINKOPTS = [
    "-static",
    "-no-pie",
    "-s",
    # Left undefined, so that a start does not read all unwind tables. The unwinder finds them by
    # the program's header.
    "-Wl,--wrap=__register_frame_info,--wrap=__deregister_frame_info",
]

_ASSEMBLY = """
.section .rodata
.global {symbol}_begin, {symbol}_end
{symbol}_begin:
.incbin "$<"
{symbol}_end:
.section .note.GNU-stack, "", @progbits
"""

def embedded_program(name, program, symbol):
    """A library with the bytes of `program` between `symbol`_begin and `symbol`_end.

    Args:
      name: The library's name.
      program: A cc_binary linked with STATIC_LINKOPTS, or a script.
      symbol: The prefix of the two symbols.
    """
    unsanitized(name = name + "_file", file = program)
    native.genrule(
        name = name + "_assembly",
        srcs = [name + "_file"],
        outs = [name + ".S"],
        cmd = "cat >$@ <<'END'{}END".format(_ASSEMBLY.format(symbol = symbol)),
    )
    native.cc_library(
        name = name,
        srcs = [name + ".S"],
        additional_compiler_inputs = [name + "_file"],
    )
