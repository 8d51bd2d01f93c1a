from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Sessions


def status(sessions: Sessions = None, corpus: CorpusFolder = DEFAULT_CORPUS) -> None:
    """Show each session's steps, and what to do next.

    For sessions that you name, it also shows what each step found.
    """
    from mdmcorpus.pipeline.status import next_command, problems, states
    from mdmcorpus.store.corpus import open_corpus

    store = open_corpus(corpus)
    print(f"{store.path}: sessions {len(store)}, rigs {len(store.versions('rig'))}")
    for session in store.sessions(sessions):
        found = states(session)
        print(session.name + (f" (rig {rig['number']})" if (rig := session.decision("rig")) else ""))
        for state in dict.fromkeys(found.values()):
            print(f"  {state + ':':9}{', '.join(step for step in found if found[step] == state)}")
        for step in found if sessions else ():
            if record := session.record(step):
                for note in [*record.notes, *filter(None, [record.skipped])]:
                    print(f"  {step} | {note}")
        for problem in problems(session):
            print(f"  ! {problem}")
        if command := next_command(store, session, found):
            print(f"  next:    {command}")
    if not store:
        print("next: mdm ingest RAW")
