import gzip
import hashlib
import random

import pytest

from engine import StepError
from steps.sources.fetch import archives
from tests.steps.load.support import (
    ERNIE,
    LFS_POINTER,
    WEB_PAGE,
    contents,
    digest_of,
    loaded,
    tar_of,
    write,
    zip_of,
)

FILES = contents(ERNIE)
TAR, ZIP = tar_of(FILES), zip_of(FILES)


def load_archive(folder, name, content, **options):
    return loaded(folder, write(folder / "in", {name: content}) / name, **options)


@pytest.mark.parametrize("prefix", ["", "./", "ERNIE 2.0/", "models/ernie/"])
@pytest.mark.parametrize(("name", "pack"), [("a.tar.gz", tar_of), ("a.ZIP", zip_of), ("download", tar_of)])
def test_an_archive_loads_as_its_folder(tmp_path, ernie_digest, name, pack, prefix):
    assert digest_of(load_archive(tmp_path, name, pack(contents(ERNIE, prefix)))) == ernie_digest


def test_what_macos_and_windows_add_does_not_matter(tmp_path, ernie_digest):
    files = {name.replace("/", "\\"): content for name, content in contents(ERNIE, "ernie/").items()}
    extras = {"__MACOSX/ernie/._vocab.txt": b"x", ".DS_Store": b"x", "README.md": b"x"}
    assert digest_of(load_archive(tmp_path, "a.zip", zip_of(files | extras))) == ernie_digest


@pytest.mark.parametrize("file", ["params", "ernie/params"])
def test_file_is_found_with_or_without_the_wrapping_folder(tmp_path, ernie_digest, file):
    assert (
        digest_of(load_archive(tmp_path, "a.tgz", tar_of(contents(ERNIE, "ernie/")), file=file))
        == ernie_digest
    )


def test_sha256_is_checked(tmp_path, ernie_digest):
    sha256 = hashlib.sha256(TAR).hexdigest()
    assert digest_of(load_archive(tmp_path, "a.tgz", TAR, sha256=sha256.upper())) == ernie_digest
    with pytest.raises(StepError, match=f"a.tgz has sha256 {sha256}, not 0+"):
        load_archive(tmp_path, "a.tgz", TAR, sha256="0" * 64)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "is a Git LFS pointer"),
        (WEB_PAGE, "is a web page"),
        (b"plain text", "is truncated, damaged or not an archive"),
        (TAR[: len(TAR) // 2], "is truncated"),
        (TAR[:-8] + bytes(8), "is truncated, damaged"),
        (ZIP[: len(ZIP) // 2], "is truncated"),
        (tar_of({"notes.txt": b"x"}), "is not a model in a known format"),
        (tar_of(FILES | {"ernie_config.json": b"{"}), "/ernie_config.json:1:2 is not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_named(tmp_path, content, message):
    with pytest.raises(StepError, match=f"in/model.tar.gz ?{message}"):
        load_archive(tmp_path, "model.tar.gz", content)


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize("name", ["../../escaped", "a/../../../escaped", "..\\..\\escaped", "{root}/escaped"])
def test_nothing_is_written_outside(tmp_path, pack, name):
    with pytest.raises(StepError, match="outside its folder"):
        load_archive(tmp_path, "a.tgz", pack({name.format(root=tmp_path): b"x"}))
    assert not list(tmp_path.rglob("escaped"))


def test_links_are_refused(tmp_path):
    with pytest.raises(StepError, match="'out', which is a link"):
        load_archive(tmp_path, "a.tgz", tar_of({"out": tmp_path, "out/escaped": b"x"}))
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("content", [TAR, ZIP], ids=["tar", "zip"])
@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 10_000), ("MAX_ENTRIES", 5)])
def test_limits(tmp_path, monkeypatch, content, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(StepError, match="unpacks to more than"):
        load_archive(tmp_path, "a.tgz", content)


def test_a_zip_file_that_is_too_large_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_BYTES", sum(map(len, FILES.values())) - 1)
    archive = write(tmp_path, {"a.zip": ZIP}) / "a.zip"
    with pytest.raises(StepError, match="unpacks to more than"):
        archives.unpack(archive, "a.zip", ZIP, tmp_path / "out", context=None)
    assert not contents(tmp_path / "out")


@pytest.mark.parametrize("pack", [tar_of, zip_of, lambda files: tar_of(files, "w")])
def test_damage_anywhere_gives_only_our_error(tmp_path, pack):
    whole, seeded = pack({"a/notes.txt": b"some text" * 9, "a/b/more.txt": b"more"}), random.Random(0)
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[seeded.randrange(min(len(whole), 1536))] = seeded.randrange(256)
        with pytest.raises(StepError):
            load_archive(tmp_path, "a.tgz", bytes(damaged))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda whole, at: whole[:at],
        lambda whole, at: whole[: at + 100],
        lambda whole, at: whole[:at] + b"?" + whole[at + 1 :],
        lambda whole, at: whole[:at] + bytes(512) + whole[at + 512 :],
    ],
    ids=["cut before", "cut inside", "changed", "zeroed"],
)
def test_a_tar_file_does_not_end_at_a_spoilt_header(tmp_path, spoil, compress):
    whole = tar_of(FILES | {"tokenizer_config.json": b'{"do_lower_case": false}'}, "w")
    with pytest.raises(StepError, match="is truncated, damaged"):
        load_archive(tmp_path, "a.tar", compress(spoil(whole, whole.index(b"tokenizer_config.json"))))


def test_a_plain_tar_file_with_long_names_loads(tmp_path, ernie_digest):
    assert (
        digest_of(load_archive(tmp_path, "a.tar", tar_of(contents(ERNIE, "é" * 99 + "/"), "w")))
        == ernie_digest
    )
