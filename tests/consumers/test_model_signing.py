import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.consumers.support import call, python_of
from tests.keys import write_keys

pytestmark = pytest.mark.consumers


@pytest.mark.parametrize(
    "curve", [ec.SECP256R1(), ec.SECP384R1(), ec.SECP521R1()], ids=lambda each: each.name
)
def test_each_tool_accepts_the_others_signature_of_the_same_files(project, curve):
    def tool(verb, *flags, status=0):
        command = [python_of("model-signing"), "-m", "model_signing", verb, "key", "dist/toy"]
        call(*command, "--signature", "dist/toy/model.sig", *flags, cwd=project.folder, status=status)

    write_keys(project.folder, key=ec.generate_private_key(curve))
    project.toy_recipe("steps: [{uses: write}, {uses: paint}]\nrelease: {model: paint, model-2: write}")
    project.run()
    project.engine("sign", "dist/toy", "--key", "key.pem")
    tool("verify", "--public_key", "key.pub")
    added = shutil.copy(project / "key.pub", project / "dist/toy/added")
    tool("verify", "--public_key", "key.pub", status=1)
    added.unlink()

    (project / "dist/toy/model.sig").unlink()
    tool("sign", "--private_key", "key.pem")
    project.engine("verify", "dist/toy", "--public-key", "key.pub")
