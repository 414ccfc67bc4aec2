"""Joins the sources of each package into one file, so that the templates they share are read once.

That takes 40% of the time. In return, names in anonymous namespaces must be unique within a package.
"""

_MAX_FILES_TOGETHER = 24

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
        count = (len(files) + _MAX_FILES_TOGETHER - 1) // _MAX_FILES_TOGETHER
        for i in range(count):
            parts[package] = parts.get(package, 0) + 1
            name = "{}/{}.{}".format(ctx.label.name, package.replace("/", "."), parts[package])
            share = files[i * len(files) // count:(i + 1) * len(files) // count]
            sources = [source for source, _ in share]
            file = ctx.actions.declare_file(name + ".cc")
            ctx.actions.write(file, "".join(['#include "{}"\n'.format(each.path) for each in sources]))
            included = cc_common.create_compilation_context(headers = depset(sources))
            context = cc_common.merge_compilation_contexts(
                compilation_contexts = [included] + [context for _, context in share],
            )
            batches.append(struct(name = name, package = package, file = file, copts = copts, context = context))
    return batches
