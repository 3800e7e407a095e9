"""`engine sign`"""

from pathlib import Path

import click

from engine.cli import flags
from engine.cli.output import counted, printable, say
from engine.cli.releases import open_release
from engine.problems import shown
from engine.release.contents import SIGNATURE


@click.command("sign", short_help="Sign a release.")
@click.argument("release", type=flags.PATH)
@click.option(
    "--key", required=True, type=flags.EXISTING_FILE, metavar="PEM", help="A private elliptic-curve key."
)
@flags.quiet
def command(release: Path, key: Path, quiet: bool) -> int:
    """Check a release's digests, and write model.sig into it, in OpenSSF's model-signing format.

    For an encrypted key, set ENGINE_KEY_PASSWORD. `engine verify RELEASE --public-key PEM` checks the result.
    """
    # Late, as --help imports every verb.
    from engine.release.keys import read_private_key
    from engine.release.signature import sign_release

    private_key = read_private_key(key)
    open_release(release)
    count = sign_release(release, private_key)
    if not quiet:
        say(printable(f"Wrote {shown(release / SIGNATURE)}, which covers {counted(count, 'file')}."))
    return 0
