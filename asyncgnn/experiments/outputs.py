"""The files of `run --out`."""

import csv
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asyncgnn.errors import InputError
from asyncgnn.experiments import yaml_files
from asyncgnn.graphs.convert import as_graph, save_arrays
from asyncgnn.settings import Settings
from asyncgnn.storage import PathLike, atomically, check_writable, write_text

if TYPE_CHECKING:
    from asyncgnn.experiments.experiment import Experiment
    from asyncgnn.experiments.schema.scenario import Scenario
    from asyncgnn.simulation.result import Outcome

FILES = (
    "summary.json",
    "trajectory.csv",
    "trajectory.png",
    "nodes.csv",
    "scenario.yaml",
    "schedule.npz",
    "replay.html",
)
OBJECT_FILES = {"graph": "graph.npz", "model": "model.safetensors", "timing": "replayed.npz"}


def claim(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Check, before the work is done, that these files can be written and would replace nothing unasked."""
    for name in names:
        if (folder / name).exists() and not overwrite:
            raise InputError(f"{folder / name} exists already. Choose another place, or add --overwrite.")
    check_writable(folder)


def claim_results(folder: Path, experiment: "Experiment", overwrite: bool) -> None:
    """Not even `overwrite` replaces a file that the scenario reads, apart from a schedule, which a replay repeats."""
    names, read = [*FILES, *(OBJECT_FILES[name] for name in experiment.objects)], set(_paths(experiment.given))
    for name in names:
        if name != "schedule.npz" and (folder / name).resolve() in read:
            raise InputError(
                f"the results would replace {folder / name}, which this scenario reads. Choose another folder."
            )
    claim(folder, names, overwrite)


def claim_checkpoint(out: PathLike | None, overwrite: bool, resume: bool) -> Path | None:
    """Check that the checkpoint may be written, and name the file that holds the state of training."""
    if out is None:
        if resume:
            raise InputError("resume needs `out`, since the state of training is kept beside the checkpoint.")
        return None
    if (path := Path(out)).is_dir():
        raise InputError(f"{out} is a folder. Name the checkpoint file, such as model.safetensors.")
    state_file = path.with_name(f"{path.name}.resume")
    if state_file.exists() and not (resume or overwrite):
        raise InputError(
            f"{state_file} holds unfinished training. Add --resume to go on, or --overwrite to begin anew."
        )
    claim(path.parent, [path.name], overwrite or state_file.exists())
    return state_file


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Settings | list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _paths(part)


def write_results(outcome: "Outcome", experiment: "Experiment", folder: Path, page: str | None = None) -> None:
    """The summary comes last, so a folder that has one is complete. `page` is the replay, if there is one."""
    from asyncgnn.views.figures import plot

    (folder / "summary.json").unlink(missing_ok=True)
    write_table(folder / "trajectory.csv", {name: column.tolist() for name, column in outcome.trajectory.items()})
    write_table(folder / "nodes.csv", _node_columns(outcome))
    write_scenario(experiment.scenario, experiment.objects, folder / "scenario.yaml")
    if outcome.schedule:
        outcome.schedule.save(folder / "schedule.npz")
    elif getattr(experiment.scenario.timing, "path", None) != (folder / "schedule.npz").resolve():
        (folder / "schedule.npz").unlink(missing_ok=True)  # an earlier run's, which would pass for this one's
    if page:
        write_text(folder / "replay.html", page)
    else:
        (folder / "replay.html").unlink(missing_ok=True)
    with atomically(folder / "trajectory.png") as scratch:
        plot({"": outcome}).savefig(scratch, dpi=130)
    write_text(folder / "summary.json", to_json(outcome.summary) + "\n")


def to_json(data: Any) -> str:
    return json.dumps(data, indent=2, allow_nan=False)


def write_scenario(scenario: "Scenario", objects: Mapping[str, Any], path: Path) -> None:
    """Write a scenario that runs from where it lies. What came as an object is saved beside it."""
    from asyncgnn.models.checkpoints import save_model
    from asyncgnn.models.model import Model

    data = _portable(scenario.model_dump(exclude=set(objects)), path.parent.resolve())
    if "timing" in objects:
        objects["timing"].save(path.with_name(OBJECT_FILES["timing"]))
        data["timing"] = {"kind": "recorded", "path": OBJECT_FILES["timing"]}
        data["timing"] |= {"tick": scenario.timing.tick} if scenario.timing.tick else {}
    if "graph" in objects:
        save_arrays(as_graph(objects["graph"]), path.with_name(OBJECT_FILES["graph"]))
        data["graph"] = {"kind": "arrays", "path": OBJECT_FILES["graph"]}
    if "model" in objects and not isinstance(objects["model"], Model):
        data["model"] = {"kind": "python", "target": _portable(_target(objects["model"]), path.parent.resolve())}
    elif "model" in objects:
        save_model(objects["model"], path.with_name(OBJECT_FILES["model"]))
        data["model"] = {"kind": "checkpoint", "path": OBJECT_FILES["model"]}
    write_text(path, yaml_files.dump({name: data[name] for name in type(scenario).model_fields if name in data}))


def _target(model: Any) -> Path:
    """Where a user's function is defined. If it has no file, as in a notebook, the user must put it in this one."""
    function = getattr(model, "function", model)
    file = Path(getattr(getattr(function, "__code__", None), "co_filename", "")).resolve()
    name = getattr(function, "__name__", "")
    return Path(f"{file if file.is_file() else Path('rule.py').resolve()}:{name if name.isidentifier() else 'rule'}")


def _portable(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {name: _portable(part, folder) for name, part in value.items() if part is not None}
    if isinstance(value, list | tuple):
        return [_portable(part, folder) for part in value]
    if isinstance(value, Path):  # on Windows, no relative path leads to another drive
        return Path(os.path.relpath(value, folder) if value.drive == folder.drive else value).as_posix()
    return value


def _node_columns(outcome: "Outcome") -> dict[str, Iterable[Any]]:
    graph = outcome.graph
    columns: dict[str, Iterable[Any]] = {"node": graph.labels}
    columns |= {f"h{k}": map(repr, column.tolist()) for k, column in enumerate(outcome.h.T)}
    for name, values in (("prediction", outcome.predictions), ("prediction_sync", outcome.predictions_sync)):
        if values is None:
            continue
        values = values if len(values) == graph.n else values[graph.batch]
        if values.ndim == 2:
            columns |= {f"{name}{k}": column.tolist() for k, column in enumerate(values.T)}
        else:
            columns[name] = [outcome.classes[c] for c in values.tolist()] if outcome.classes else values.tolist()
    return columns | ({"graph": graph.batch.tolist()} if graph.graphs > 1 else {})


def write_table(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    with atomically(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*(map(_cell, column) for column in columns.values())))


_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?!(\d*\.?\d+([eE][+-]?\d+)?|inf)$)")


def _cell(value: Any) -> Any:
    """NaN is left blank, and an apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, float):
        return "" if math.isnan(value) else value
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
