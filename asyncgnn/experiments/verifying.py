"""Verifying a scenario."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from asyncgnn.errors import InputError
from asyncgnn.experiments.document import Source
from asyncgnn.experiments.experiment import Experiment, Keys
from asyncgnn.experiments.outputs import input_files, to_json, write_table
from asyncgnn.experiments.saved_scenario import write_scenario
from asyncgnn.ownership import OBJECT_FILES, OutputFolder
from asyncgnn.storage import PathLike, atomically, remove, write_text
from asyncgnn.theory.steps import SHARE
from asyncgnn.theory.verdicts import Findings, MapRow
from asyncgnn.torch_modes import plain_torch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from asyncgnn.experiments.judging import Counterexample

WITNESS_FILES = ("scenario.yaml", *OBJECT_FILES.values())
FILES = (
    "verification.json", "stability.csv", "stability.png",
    *(f"counterexample-{name}/{file}" for name in ("scenario", *SHARE) for file in WITNESS_FILES),
)  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Findings):
    """The verdicts on a scenario, the constants behind them, and the stability map."""

    title: str = field(kw_only=True)

    def show(self) -> None:
        """Print what the command line does."""
        from asyncgnn.views.verdicts import print_findings

        print_findings(self, self.title)

    def plot(self) -> "Figure":
        """The stability map: step against B, with the three bounds."""
        from asyncgnn.views.stability import plot_stability

        if not self.stability:
            raise InputError("only a model that descends a gradient has a step, and so a stability map.")
        return plot_stability(self)


@plain_torch()
def verify(
    scenario: Source = None,
    /,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **keys: Unpack[Keys],
) -> Verification:
    """Judge a scenario, and each named step, over every schedule that its B allows. It takes the arguments of `run`.

    `out` gets the findings, the stability map, and for each refuted verdict a scenario that fails when it is run.
    """
    experiment = Experiment(scenario, keys)
    output = None
    if out is not None:
        inputs = input_files(experiment.document, experiment.given)
        output = OutputFolder(Path(out), FILES, inputs=inputs, overwrite=overwrite)
        output.claim(FILES)
    graph = experiment.problem.graph
    from asyncgnn.experiments.judging import Judgement
    from asyncgnn.simulation.process import one_blas_thread, threads_for
    from asyncgnn.views.progress import bar

    with (
        experiment.document.located(),
        threads_for(graph),
        one_blas_thread(),
        bar() if progress else nullcontext() as show,
    ):
        judgement = Judgement(experiment, show)
        verification = Verification(**vars(judgement.findings()), title=experiment.document.name)
    if output is None:
        return verification
    with output.writing(FILES):
        return _saved(verification, judgement.counterexamples, output.path)


def _saved(verification: Verification, counterexamples: dict[str, "Counterexample"], folder: Path) -> Verification:
    for name in FILES:  # an earlier verification's files would pass for this one's
        remove(folder / name)
    verdicts = dict(verification.verdicts)
    for name, (scenario, objects) in counterexamples.items():
        write_scenario(scenario, objects, path := folder / f"counterexample-{name}" / "scenario.yaml")
        verdicts[name] = replace(verdicts[name], counterexample=str(path))
    verification = replace(verification, verdicts=verdicts)
    if verification.stability:
        write_table(folder / "stability.csv", dict(zip(MapRow._fields, zip(*verification.stability))))
        with atomically(folder / "stability.png") as scratch:
            verification.plot().savefig(scratch, dpi=130)
    write_text(folder / "verification.json", to_json(verification.summary) + "\n")
    return verification
