"""A session keeps its own copy of the rig and the reference face that it is labelled with."""

from concurrent.futures import Executor

from mdmcorpus.errors import MdmError
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.store.records import Output, Skip


def adopt_rig(inputs: Inputs, out: Output, pool: Executor) -> None:
    rig = inputs.get(sources.chosen_rig)
    if rig is None:
        raise MdmError(f"{inputs.name}: its rig is not in this corpus. Choose another with: mdm label --rig NUMBER")
    rig.copy_to(out)


def adopt_reference(inputs: Inputs, out: Output, pool: Executor) -> None:
    is_chosen, reference = inputs.get(sources.chosen_reference)
    if not is_chosen:
        raise Skip("there is no face to compare with it")
    if reference is None:
        raise MdmError(
            f"{inputs.name}: its reference is not in this corpus. Choose another with: mdm reference SESSION"
        )
    reference.copy_to(out)
