"""Joins the sources of each package into one file, so that the templates they share are read once.

That takes 40% of the time. In return, names in anonymous namespaces must be unique within a package.
"""

_MAX_FILES_TOGETHER = 24
_MAX_TEST_FILES_TOGETHER = 11

SourcesInfo = provider(
    doc = "The libraries beneath a target whose sources are all written by hand.",
    fields = ["libraries"],
)

def _find_sources_impl(target, ctx):
    own = []
    sources = ctx.rule.files.srcs if ctx.rule.kind == "cc_library" else []
    if sources and all([file.is_source for file in sources]):
        own.append(struct(
            label = target.label,
            sources = tuple([file for file in sources if file.extension == "cc"]),
            copts = tuple(ctx.rule.attr.copts),
            context = target[CcInfo].compilation_context,
        ))
    below = [dep[SourcesInfo].libraries for dep in getattr(ctx.rule.attr, "deps", [])]
    return [SourcesInfo(libraries = depset(own, transitive = below))]

find_sources = aspect(implementation = _find_sources_impl, attr_aspects = ["deps"])

def libraries_beneath(targets):
    """Returns the libraries that find_sources found beneath `targets`."""
    return depset(transitive = [target[SourcesInfo].libraries for target in targets]).to_list()

def _shares(items, most):
    """Splits `items` into the fewest lists of like length that have at most `most` each."""
    count = (len(items) + most - 1) // most
    return [items[i * len(items) // count:(i + 1) * len(items) // count] for i in range(count)]

def _write_includes(ctx, file, sources):
    ctx.actions.write(file, "".join(['#include "{}"\n'.format(each.path) for each in sources]))

def write_batches(ctx, libraries):
    """Writes the files that include the sources of `libraries`.

    Args:
      ctx: The rule's context.
      libraries: From libraries_beneath.

    Returns:
      For each file, a struct of its `name`, `package` and `file`, and the `copts` and `context` that it needs.
    """
    groups = {}
    for library in sorted(libraries, key = lambda library: str(library.label)):
        group = groups.setdefault((library.label.package, library.copts), [])
        group.extend([(source, library.context) for source in library.sources])
    batches = []
    parts = {}
    for (package, copts), files in groups.items():
        for share in _shares(files, _MAX_FILES_TOGETHER):
            parts[package] = parts.get(package, 0) + 1
            name = "{}/{}.{}".format(ctx.label.name, package.replace("/", "."), parts[package])
            sources = [source for source, _ in share]
            file = ctx.actions.declare_file(name + ".cc")
            _write_includes(ctx, file, sources)
            included = cc_common.create_compilation_context(headers = depset(sources))
            context = cc_common.merge_compilation_contexts(
                compilation_contexts = [included] + [context for _, context in share],
            )
            batches.append(struct(name = name, package = package, file = file, copts = copts, context = context))
    return batches

def _joined_impl(ctx):
    files = []
    for i, share in enumerate(_shares(ctx.files.srcs, _MAX_TEST_FILES_TOGETHER)):
        files.append(ctx.actions.declare_file("{}.{}.cc".format(ctx.label.name, i + 1)))
        _write_includes(ctx, files[-1], share)
    return [DefaultInfo(files = depset(files))]

_joined = rule(implementation = _joined_impl, attrs = {"srcs": attr.label_list(allow_files = [".cc"])})

def test_library(name, srcs, **kwargs):
    """A cc_library for tests, whose sources are compiled and linted together.

    Args:
      name: The library's name.
      srcs: Its sources, and headers that only they include.
      **kwargs: Passed to cc_library.
    """
    sources = [file for file in srcs if file.endswith(".cc")]
    _joined(name = name + "_joined", srcs = sources, visibility = ["//visibility:private"])
    native.cc_library(
        name = name,
        testonly = True,
        srcs = [name + "_joined"],
        copts = ["-Wno-subobject-linkage"],
        textual_hdrs = srcs,
        **kwargs
    )
