import base64
import csv
import hashlib
import zipfile

from debian import PIP_INSTALL, package, pip
from doc_snippets import snippets


def test_three_lines_of_python_run_a_sandbox(installed):
    debian, venv = installed("wheel")
    (example,) = snippets("docs/install.md")
    debian.write("/tmp/example.py", example)
    assert debian.run(f"{venv}/bin/python example.py", "tester") == "b'42\\n'\n"


def test_the_client_starts_its_own_daemon_and_pip_removes_it(new_debian):
    """In the user's own site, whose programs are neither on PATH nor beside Python."""
    debian = new_debian()
    debian.run("ln -s /bin/false /usr/local/bin/sandboxd")
    debian.run(
        f"{pip('python3')} {PIP_INSTALL} --user --break-system-packages", "tester"
    )
    debian.write("/tmp/example.py", *snippets("docs/install.md"))
    assert debian.run("python3 example.py", "tester") == "b'42\\n'\n"

    debian.run(
        f"{pip('python3')} uninstall --yes --break-system-packages sandboxd", "tester"
    )
    assert debian.run("find ~/.local -type f -path '*sandbox*'", "tester") == ""


def test_the_record_has_every_file_with_its_sum():
    with zipfile.ZipFile(package("*.whl")) as wheel:
        (record,) = [name for name in wheel.namelist() if name.endswith("/RECORD")]
        rows = [[record, "", ""]]
        for name in set(wheel.namelist()) - {record}:
            data = wheel.read(name)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode()
            rows.append([name, f"sha256={digest.rstrip('=')}", str(len(data))])
        assert sorted(csv.reader(wheel.read(record).decode().splitlines())) == sorted(
            rows
        )
