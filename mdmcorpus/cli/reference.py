from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, running


def reference(
    session: Annotated[str | None, typer.Argument(help="The session whose driver becomes the reference.")] = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Show or change the reference face, whose usual pose is the zero of head pose.

    A change moves every session's yaw, pitch and roll at the next `mdm label`. Nothing is tracked again.
    """
    from mdmcorpus.pipeline.choices import latest_reference

    with running(corpus) as runner:
        if session is not None:
            runner.change_reference(runner.corpus[session])
            print("To bring head poses onto it, run: mdm label")
        elif latest := latest_reference(runner.corpus):
            print(f"The reference face is that of {latest.session}.")
        else:
            print("There is no reference face yet. The first session that is labelled with depth will give it.")
