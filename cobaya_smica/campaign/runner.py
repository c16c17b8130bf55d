"""Running a campaign. Each sky's records are stored as they come, so a killed one resumes."""

import json
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from itertools import islice, product
from pathlib import Path

from .._util.errors import blame
from .._util.files import PathLike, check_version, write_text
from .._util.locks import exclusive
from .._util.outputs import Outputs
from .._util.progress import Reporter
from .._util.workers import pool
from ..analysis.simulator import Simulator
from ..analysis.truth import Truth
from .outcome import Outcome
from .plan import Plan, Sky
from .summary import Summary, is_summary_file, summary_files
from .trial import Record, run_trial

FORMAT_VERSION = 1
_TASK = "Simulating"


def run_campaign(
    path: PathLike,
    output: PathLike,
    *,
    data_dir: PathLike | None = None,
    workers: int | None = None,
    reporter: Reporter | None = None,
) -> Summary | None:
    """Run a campaign of simulated skies, as `cobaya-smica campaign` does.

    It does only the work that the output folder lacks. Under MPI, every rank must call it.

    Parameters
    ----------
    path
        The campaign file.
    output
        The folder for its tables, figures and records.
    data_dir
        The folder of the simulations' input files. By default, that of the campaign file.
    workers
        The number of local processes. By default, one for each core.
    reporter
        Where messages and progress go: an object with methods such as `say`, `warn` and `progress`.

    Returns
    -------
    Summary or None
        The `outcomes` of the cases, and their `tables`. Only the first MPI rank gets it.
    """
    reporter, output = reporter or Reporter(), Path(output).absolute()
    with pool(workers) as team:
        if team is None:
            return None
        plan = Plan(path, data_dir)
        ours = any(output.glob("runs/*/0.json"))
        with (
            exclusive(output),
            Outputs(
                output, summary_files(plan), plan.inputs(), reporter, unrecorded=ours
            ) as outputs,
        ):

            def set_stale_aside() -> None:
                inputs = {file.resolve() for file in plan.inputs()}
                names = filter(is_summary_file, set(outputs.ours()) - outputs.written)
                outputs.set_aside(n for n in names if (output / n).resolve() not in inputs)

            runner = _Runner(plan, output, reporter)
            if missing := list(runner.missing()):
                set_stale_aside()
            runner.complete(missing, *team)
            summary = Summary(plan, runner.outcomes())
            reporter.progress("Drawing", 0, None)
            summary.save(output)
            set_stale_aside()
            reporter.progress("Drawing", 1, 1)
    return summary


class _Runner:
    def __init__(self, plan: Plan, output: Path, reporter: Reporter) -> None:
        self.plan, self.output, self.reporter = plan, output, reporter
        self._truths: dict[str, Truth] = {}

    def truth(self, simulator: Simulator) -> Truth:
        key = repr(simulator.camb_call)
        if key not in self._truths:
            with blame(self.plan.path):
                self._truths[key] = simulator.truth()
        return self._truths[key]

    def _file(self, sky: Sky, seed: int) -> Path:
        return self.output / "runs" / sky.key.removeprefix("sha256-") / f"{seed}.json"

    def _read(self, sky: Sky, seed: int) -> dict[str, Record]:
        try:
            content = json.loads(self._file(sky, seed).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        with blame(self._file(sky, seed)):
            check_version(content["format"], FORMAT_VERSION)
        return content["records"]

    def missing(self) -> Iterator[tuple[int, int, list[str]]]:
        """Seeds go round the skies, so that a stopped campaign has some of each."""
        keys = [[case.key for case in self.plan.cases(sky)] for sky in self.plan.skies]
        for seed, (index, sky) in product(range(self.plan.file.seeds), enumerate(self.plan.skies)):
            stored = self._read(sky, seed)
            if absent := [key for key in keys[index] if key not in stored]:
                yield index, seed, absent

    def complete(
        self, missing: list[tuple[int, int, list[str]]], executor: Executor, size: int
    ) -> None:
        plan = self.plan
        total = plan.file.seeds * len(plan.skies)
        done, todo = total - len(missing), iter(missing)
        if done:
            self.reporter.say(f"{done} of {total} skies are done already.")
        flying: dict[Future, tuple[Sky, int]] = {}
        while True:
            self.reporter.progress(_TASK, done, total)
            for index, seed, keys in islice(todo, size + 1 - len(flying)):
                sky = plan.skies[index]
                job = plan.path.absolute(), index, seed, self.truth(sky.simulator), keys
                rest = self.output, seed == 0, plan.data_dir.absolute()
                flying[executor.submit(run_trial, *job, *rest)] = sky, seed
            if not flying:
                return
            for future in wait(flying, return_when=FIRST_COMPLETED).done:
                sky, seed = flying.pop(future)
                records = self._read(sky, seed) | future.result()
                write_text(
                    self._file(sky, seed),
                    json.dumps({"format": FORMAT_VERSION, "records": records}),
                )
                done += 1

    def outcomes(self) -> list[Outcome]:
        outcomes = []
        for sky in self.plan.skies:
            stored = [self._read(sky, seed) for seed in range(self.plan.file.seeds)]
            truth = self.truth(sky.simulator).parameters.means
            outcomes += [
                Outcome(case, [s[case.key] for s in stored], truth) for case in self.plan.cases(sky)
            ]
        return outcomes
