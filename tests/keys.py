from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec


def write_keys(folder, name="key", key=None, password=None):
    """NAME.pem and NAME.pub, by default of a new key on P-256."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    encryption = pem.BestAvailableEncryption(password) if password else pem.NoEncryption()
    (folder / f"{name}.pem").write_bytes(
        key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, encryption)
    )
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    (folder / f"{name}.pub").write_bytes(public)
