"""events/asyncapi.yaml is current, and AsyncAPI's own parser accepts it."""

import json
import runpy
import shutil
import subprocess

import platformdirs
import pytest

from tests.support.needs import ROOT, missing

PARSER = "3.6.6"
DOCUMENT = ROOT / "events" / "asyncapi.yaml"
VALIDATE = """
const { Parser } = require("@asyncapi/parser");
new Parser().validate(require("fs").readFileSync(0, "utf8")).then((found) => {
  console.log(JSON.stringify(found.filter((d) => d.severity < 2).map((d) => d.message)));
});
"""


@pytest.fixture(scope="module")
def complaints():
    if not shutil.which("npm"):
        missing("AsyncAPI's parser needs Node.js and npm (apt install npm)")
    folder = platformdirs.user_cache_path("nodeledger-tests") / f"asyncapi-parser-{PARSER}"
    if not (folder / "package-lock.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        options = ["--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund"]
        command = ["npm", "install", *options, f"@asyncapi/parser@{PARSER}"]
        subprocess.run(command, cwd=folder, check=True)

    def complaints(text):
        command = ["node", "-e", VALIDATE]
        return json.loads(subprocess.check_output(command, cwd=folder, input=text, text=True))

    return complaints


def test_the_document_is_what_the_structs_give():
    generated = runpy.run_path(ROOT / "events" / "make_asyncapi.py")["text"]()
    assert DOCUMENT.read_text() == generated, "Run: python events/make_asyncapi.py"


def test_the_official_parser_accepts_it(complaints):
    assert complaints(DOCUMENT.read_text()) == []


def test_the_parser_would_refuse_a_wrong_one(complaints):
    assert complaints(DOCUMENT.read_text().replace("action: receive", "action: listen"))
