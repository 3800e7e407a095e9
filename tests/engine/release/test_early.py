import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

from engine.release.early import EarlyDigests


def test_a_file_that_changes_after_it_was_hashed_is_read_again_even_with_size_and_time_kept(tmp_path):
    kept, changed = tmp_path / "kept", tmp_path / "changed"
    for file in (kept, changed):
        file.write_bytes(b"one")
    before = changed.stat()
    time.sleep(2.1)  # Younger files are not hashed early.
    with ThreadPoolExecutor(1) as executor:
        early = EarlyDigests(executor)
        early.start(tmp_path)
    changed.write_bytes(b"two")
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert early.digest(kept) == hashlib.sha256(b"one").hexdigest()
    assert early.digest(changed) == hashlib.sha256(b"two").hexdigest()
