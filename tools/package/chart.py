"""The Helm chart of deploy/helm, at the daemon's version."""

import pathlib
import re
import shutil

from tools.package.release import REPOSITORY, Release
from tools.package.tarball import write_tar


def make_chart(release: Release) -> pathlib.Path:
    chart = shutil.copytree(REPOSITORY / "deploy/helm", release.scratch / "chart")
    shutil.copyfile(REPOSITORY / "LICENSE", chart / "LICENSE")
    description = chart / "Chart.yaml"
    versions = f"version: {release.version}\nappVersion: {release.version}"
    description.write_text(
        re.sub(r"(?m)(^#.*\n)*^version: .*", versions, description.read_text())
    )
    target = release.output / f"sandboxd-{release.version}.tgz"
    write_tar(chart, "sandboxd", target, release)
    return target
