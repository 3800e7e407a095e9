import shutil

from tests.checkpoints import HF
from tests.project import ROOT, contents


def test_a_reworded_card_changes_the_readme_and_rebuilds_nothing(project):
    card = shutil.copytree(ROOT / "steps", project / "site/steps") / "model_card.py"
    project.environment["PYTHONPATH"] = str(project / "site")
    recipe = f"""
        steps:
          - {{uses: load, with: {{source: "{HF["bert-sequence"]}"}}}}
          - uses: patch_config
          - uses: export
          - uses: fuse_transformer
          - uses: attach_tokenizer
          - uses: quantize
          - {{uses: validate, with: {{min_cosine: 0.9}}}}
    """
    project.write("toy.yaml", recipe)
    project.run()
    before, wording = contents(project / "dist/toy"), card.read_text()

    card.write_text(wording.replace("It takes strings", "It reads plain text"))
    for _ in ("asked anew", "remembered"):
        assert list(project.run().statuses.values()) == ["cached"] * 7
        after = contents(project / "dist/toy")
        assert after["README.md"] == before["README.md"].replace(b"It takes strings", b"It reads plain text")
        changed = {name for name in before | after if before.get(name) != after.get(name)}
        assert changed == {"README.md", "SHA256SUMS", "provenance.intoto.json"}
    project.engine("verify", "dist/toy")
    project.engine("cache", "verify")

    card.write_text(wording)
    project.run()
    assert contents(project / "dist/toy") == before
