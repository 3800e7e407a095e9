import base64
import hashlib
import json
import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from engine.errors import RefusedError, UsageError
from engine.release.keys import read_private_key, read_public_key
from engine.release.signature import sign_release, verify_signature
from tests.keys import write_keys
from tests.project import ROOT, contents

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture
def release(project):
    """Signed by the format's own tool, for theirs.pub."""
    shutil.copytree(FIXTURES / "version1/release", project / "release")
    shutil.copy(FIXTURES / "signature/model.sig", project / "release")
    shutil.copy(FIXTURES / "signature/key.pub", project / "theirs.pub")
    write_keys(project.folder)
    return project / "release"


def statement(release):
    return json.loads(
        base64.b64decode(json.loads((release / "model.sig").read_text())["dsseEnvelope"]["payload"])
    )


def test_we_accept_the_tools_signature_and_sign_what_it_signs(project, release):
    assert "is signed by" in project.engine("verify", "release", "--public-key", "theirs.pub").stderr
    theirs, before = statement(release), contents(release)
    project.engine("sign", "release", "--key", "key.pem")
    ours = statement(release)
    assert ours["predicate"]["resources"] == theirs["predicate"]["resources"]
    assert ours["subject"][0]["digest"] == theirs["subject"][0]["digest"]
    assert contents(release) | {"model.sig": b""} == before | {"model.sig": b""}
    project.engine("verify", "release", "--public-key", "key.pub")
    assert (
        "not made with this key"
        in project.engine("verify", "release", "--public-key", "theirs.pub", status=3).stderr
    )
    assert "was not checked" in project.engine("verify", "release").stderr


def replace_card_and_its_sum(release):
    old = hashlib.sha256((release / "README.md").read_bytes()).hexdigest()
    (release / "README.md").write_bytes(b"other")
    sums = release / "SHA256SUMS"
    sums.write_text(sums.read_text().replace(old, hashlib.sha256(b"other").hexdigest()))


def change_payload(release):
    bundle = json.loads((release / "model.sig").read_text())
    bundle["dsseEnvelope"]["payload"] = base64.b64encode(json.dumps(statement(release)).encode()).decode()
    (release / "model.sig").write_text(json.dumps(bundle))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (replace_card_and_its_sum, "README.md does not match"),
        (lambda release: (release / ".DS_Store").touch(), ".DS_Store is not part"),
        (lambda release: (release / "model.onnx").unlink(), "model.onnx is missing"),
        (
            lambda release: [(release / name).unlink() for name in ("SHA256SUMS", "manifest.json")],
            "is missing",
        ),
        (lambda release: (release / "model.sig").unlink(), "is not signed"),
        (lambda release: (release / "model.sig").write_text("{"), "is not a signature"),
        (change_payload, "was changed since"),
    ],
)
def test_a_changed_added_or_missing_file_is_refused(project, release, spoil, message):
    spoil(release)
    assert message in project.engine("verify", "release", "--public-key", "theirs.pub", status=3).stderr


def test_a_damaged_release_is_not_signed(project, release):
    (release / "README.md").write_text("other")
    assert "not as it was released" in project.engine("sign", "release", "--key", "key.pem", status=3).stderr


def test_a_recipe_has_no_signature(project, release):
    project.toy_recipe("steps: [{uses: write}]")
    assert (
        "applies to releases"
        in project.engine("verify", "toy.yaml", "--public-key", "key.pub", status=2).stderr
    )


def test_a_run_keeps_the_signature_until_the_release_changes(project):
    write_keys(project.folder)
    project.toy_recipe("steps: [{uses: write}]")
    project.run()
    project.engine("sign", "dist/toy", "--key", "key.pem")
    (project / "dist/toy/model.txt").write_text("damaged")
    project.run()
    project.engine("verify", "dist", "--public-key", "key.pub")
    project.toy_recipe("steps: [{uses: write}, {uses: append}]")
    assert "its model.sig is removed" in project.run().stderr
    assert not (project / "dist/toy/model.sig").exists()


def test_an_encrypted_key_on_another_curve(project, release, monkeypatch):
    write_keys(project.folder, "locked", ec.generate_private_key(ec.SECP384R1()), b"open sesame")
    for password, message in (("", "is not set"), ("wrong", "does not open it")):
        monkeypatch.setenv("ENGINE_KEY_PASSWORD", password)
        with pytest.raises(UsageError, match=message):
            read_private_key(project / "locked.pem")
    monkeypatch.setenv("ENGINE_KEY_PASSWORD", "open sesame")
    sign_release(release, read_private_key(project / "locked.pem"))
    verify_signature(release, read_public_key(project / "locked.pub"))
    with pytest.raises(RefusedError):
        verify_signature(release, read_public_key(project / "key.pub"))


@pytest.mark.parametrize(
    ("read", "name", "message"),
    [
        (read_private_key, "key.pub", "not a private key"),
        (read_public_key, "key.pem", "not a public key"),
        (read_private_key, "other.pem", "not an elliptic-curve key"),
        (read_public_key, "other.pub", "not an elliptic-curve key"),
    ],
)
def test_a_wrong_kind_of_key_is_named(tmp_path, read, name, message):
    write_keys(tmp_path)
    write_keys(tmp_path, "other", ed25519.Ed25519PrivateKey.generate())
    with pytest.raises(UsageError, match=message):
        read(tmp_path / name)
