from typing import TYPE_CHECKING, Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, Sessions, running
from mdmcorpus.errors import MdmError, unknown

if TYPE_CHECKING:
    from mdmcorpus.query.session import SessionView

CLAP_HELP = "A device's own time of the clap. It is kept until you give DEVICE=auto."


def sync(
    sessions: Sessions = None,
    clap: Annotated[list[str] | None, typer.Option(metavar="DEVICE=SECONDS", help=CLAP_HELP)] = None,
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Put every device on the session's clock."""
    with running(corpus, jobs) as runner:
        chosen = runner.corpus.sessions(sessions)
        if clap and len(chosen) != 1:
            raise MdmError("--clap is for one session. Name it: mdm sync SESSION --clap DEVICE=SECONDS")
        claps = dict(_clap(chosen[0], text) for text in clap or [])
        runner.say_unchanged(runner.sync(chosen, claps))


def _clap(session: "SessionView", text: str) -> tuple[str, float | None]:
    from mdmcorpus.formats.table import as_seconds
    from mdmcorpus.graph import sources

    name, _, time = (part.strip() for part in text.lower().rpartition("="))
    lengths = {recording.name: recording.end - recording.start for recording in session.get(sources.recordings)}
    if name and name not in lengths:
        raise unknown(f"device in {session.name} named", name, lengths)
    if name and time == "auto":
        return name, None
    if not name or (seconds := as_seconds(time)) is None:
        raise MdmError(f"--clap {text}: is not DEVICE=SECONDS. Write it like road=12.4 or road=1:02.5")
    if not 0 <= seconds <= lengths[name]:
        raise MdmError(f"--clap {text}: lies outside that recording. Give a time from 0 to {lengths[name]:.1f} s.")
    return name, seconds
