import ast
import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import outskirts
from outskirts import InputError
from outskirts.cli import common
from outskirts.report.page import Caution, Page

SAID = {
    "`mass_error`": "--mass-error",
    "`overwrite=True`": "--overwrite",
    "`table_format='fits'`": "--table-format fits",
    "`where='a > 1'`": "--where 'a > 1'",
    "`columns`": "--column",
    "`columns={'ra': '1,2', 'z': 3}`": "--column ra=1,2 --column z=3",
    "`properties`": "--property",
    "`galaxies`": "GALAXIES",
    "`by_orbit`": "`by_orbit`",  # another command's
}


@pytest.fixture
def members(cli, monkeypatch, tmp_path):
    def run(instead):
        monkeypatch.setattr("outskirts.find_members", lambda *_, **__: instead())
        return cli("members", "a.csv", "--ra", 1, "--dec", 2, "--out", tmp_path)

    return run


def test_errors_notes_and_cautions_name_the_commands_flags(members, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")

    def speak():
        text = "; ".join(SAID)
        logging.getLogger("outskirts").info(text)
        common.show(Page("Title", [text, Caution(text)], []))
        raise InputError(text)

    status, printed = members(speak)
    assert (status, printed.count("; ".join(SAID.values()))) == (1, 4)


def test_only_the_command_line_names_flags():
    package, found = Path(outskirts.__file__).parent, []
    for path in set(package.rglob("*.py")) - set(package.glob("cli/**/*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
        found += [(path.name, text) for text in texts if re.search(r"(?<![\w-])--[a-z]", str(text))]
    assert found == []


def test_out_of_memory_is_one_message(members):
    status, printed = members(lambda: bytearray(2**60))
    assert (status, printed.count("\n")) == (1, 1)
    assert "Out of memory" in printed


def test_a_console_without_greek_letters_gives_no_traceback():
    program = (
        "from outskirts import cli; from outskirts.report.page import Grid, Page\n"
        "page = Page('σ of 星', ['σ', Grid(['σ'], [['1 − 2']])], [])\n"
        "cli.app.command('say')(lambda: cli.common.show(page)); cli.main()"
    )
    console = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-c", program, "say"], env=console, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"sigma of ?" in done.stdout
    assert b"1 - 2" in done.stdout
