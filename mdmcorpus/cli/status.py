from typing import TYPE_CHECKING

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Sessions

if TYPE_CHECKING:
    from mdmcorpus.query.session import SessionView


def status(sessions: Sessions = None, corpus: CorpusFolder = DEFAULT_CORPUS) -> None:
    """Show each session's steps, and what to do next.

    For sessions that you name, it also shows what each step found.
    """
    from mdmcorpus.query.corpus import CorpusView

    store = CorpusView.open(corpus)
    print(f"{store.path}: sessions {len(store)}, rigs {len(store.numbered('rig'))}")
    for session in store.sessions(sessions):
        _show(session, with_notes=bool(sessions))
    if not store:
        print("next: mdm ingest RAW")


def _show(session: "SessionView", with_notes: bool) -> None:
    from mdmcorpus.pipeline.status import next_command, older_tables, problems, states

    rig, found = session.decisions.rig, states(session)
    print(f"{session.name} (rig {rig.number})" if rig else session.name)
    for state in dict.fromkeys(found.values()):
        print(f"  {state + ':':9}{', '.join(step for step in found if found[step] == state)}")
    for step in found if with_notes else ():
        if record := session.record(step):
            for note in [*record.notes, *filter(None, [record.skipped])]:
                print(f"  {step} | {note}")
    if older := older_tables(session):
        print(f"  An older version of mdm made the tables {', '.join(older)}. They can be read until they are remade.")
    if session.has_older_calibration:
        print("  An older version of mdm calibrated its rig. Run `mdm calibrate RIG`, then `mdm label --rig NUMBER`.")
    for problem in problems(session):
        print(f"  ! {problem}")
    if command := next_command(session):
        print(f"  next:    {command}")
