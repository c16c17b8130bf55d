"""Every use of what cobaya does not document. Check these when its version changes."""

import inspect
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.input import update_info


def free_at_resume(component: Any) -> list[str]:
    """The options of a class that may change when a chain is resumed."""
    return list(component._at_resume_prefer_new)


def may_change_at_resume(*options: str) -> Callable[[Any], Any]:
    """A class decorator that lets these options change when a chain is resumed."""

    def decorate(component: Any) -> Any:
        component._at_resume_prefer_new = [*free_at_resume(component), *options]
        return component

    return decorate


def is_post(model: Any) -> bool:
    """Whether `post` made this model, which it marks with the likelihood "one"."""
    return "one" in model.likelihood


def theory_block() -> dict[str, Any]:
    """The `theory` block of the input whose defaults cobaya is now filling in, if there is one.

    A class must declare its parameters at that time, but is shown only its own options.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not update_info.__code__:
        frame = frame.f_back
    return dict(frame.f_locals["input_info"].get("theory") or {}) if frame else {}


def provider_of(provider: Any, product: str) -> Any:
    """The theory that gives a product."""
    return provider.requirement_providers[product]


def set_auto_covmat(model: Any, find: Callable[[], tuple[list[str], np.ndarray] | None]) -> None:
    """Answer a sampler's ``covmat: auto`` with the names and the matrix that `find` gives."""

    def answer(params_info: Any = None) -> dict[str, str] | None:
        if (found := find()) is None:
            return None
        # cobaya wants a file. The folder lasts as long as the model does.
        model._covmat_folder = folder = tempfile.TemporaryDirectory()
        file = Path(folder.name, "fisher.covmat")
        np.savetxt(file, found[1], header=" ".join(found[0]))
        return {"folder": folder.name, "name": file.name}

    # cobaya asks only the first theory, and camb's answer is a matrix from another experiment.
    model.get_auto_covmat = answer


def mcmc_progress(record: logging.LogRecord) -> str | None:
    """The state of a chain, if this is mcmc's message on its convergence."""
    if "Convergence of means" in str(record.msg) and isinstance(record.args, tuple):
        return f"R-1 = {record.args[0]:.3f} after {record.args[1]:.0f} samples"
    return None


def is_routine_warning(record: logging.LogRecord) -> bool:
    """Whether cobaya only says that a run has a seed, or an external prior."""
    return any(words in str(record.msg) for words in ("not be normalized", "SEEDED"))


def parameter_costs(model: Any) -> np.ndarray:
    """The seconds that a change of each sampled parameter takes, by the declared speeds.

    As in cobaya, a component that declares none is taken to be as slow as the slowest.
    """
    slowest = min((c.speed for c in model.components if c.speed > 0), default=1)
    costs = [
        sum(1 / max(c.speed, slowest) for c in set(model.sampled_dependence[name]))
        for name in model.parameterization.sampled_params()
    ]
    return model.overhead + np.array(costs)


def in_order(model: Any) -> list[Any]:
    """The theories and likelihoods, each after those that it needs."""
    return list(model._component_order)


def type_totals(model: Any) -> dict[str, list[int]]:
    """The derived parameters that add up chi², each with the indices of its likelihoods."""
    return dict(model._chi2_names)


def derived_rows(
    model: Any, inputs: list[dict], outputs: dict[str, np.ndarray], chosen: np.ndarray
) -> list[list[float]] | np.ndarray:
    """The derived parameters of some points of a batch, from their inputs and its outputs."""
    parameters, rows = model.parameterization, []
    if not (parameters._wrapped_derived_funcs or parameters._derived_inputs):
        return np.column_stack([outputs[name] for name in parameters.derived_params()])[chosen]
    columns = np.column_stack([np.zeros(len(inputs)), *outputs.values()])[:, 1:].tolist()
    for i in chosen.tolist():
        parameters._input.update(inputs[i])
        rows.append([*parameters.to_derived(dict(zip(outputs, columns[i], strict=True))).values()])
    return rows


def set_state(component: Any, state: dict[str, Any]) -> None:
    """Make this the state that the component's products come from. It is not cached."""
    component._current_state = state


def record_option(model: Any, likelihood: str, name: str, value: Any) -> None:
    """Put a value that is known only once the model stands into the chain's .updated.yaml."""
    model._updated_info["likelihood"][likelihood][name] = value


def record_sampler_option(sampler: Any, name: str, value: Any) -> None:
    """Change a running sampler's option in the chain's .updated.yaml. All ranks must call."""
    if sampler.output and (info := sampler.output.reload_updated_info()):
        info["sampler"][sampler.get_name()][name] = value
        if mpi.is_main_process():
            sampler.output.check_and_dump_info(None, info, check_compatible=False)


def filled_collection(model: Any, columns: dict[str, np.ndarray]) -> Any:
    """cobaya's collection of independent draws. Its own `add` takes one row at a time."""
    from cobaya.collection import SampleCollection
    from pandas import DataFrame

    collection = SampleCollection(model, name="1")
    collection._data = DataFrame({name: columns[name] for name in collection.columns})
    collection.sample_type = "uncorrelated"  # getdist's word, which the constructor refuses
    return collection
