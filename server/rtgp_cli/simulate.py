import runpy
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rtgp_cli._errors import CommandError
from rtgp_cli._output import save_table
lazy import rtgp
lazy from rtgp.planning.observers import Truth
lazy from rtgp.planning.power import simulate_power

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def command(
    experiment: Annotated[Path, Argument(help="The experiment's TOML or JSON file.")],
    participants: Annotated[int, Option(help="How many to simulate; with --difference, in each group.")] = 20,
    truth: Annotated[
        Path | None,
        Option(help="A Python file that defines truth(setting), the true log-odds. By default, plausible functions."),
    ] = None,
    behaviour: Annotated[
        str, Option(help="diffusion, unrelated_rt, collapsing, fast_guesses, or mixed for each in turn.")
    ] = "mixed",
    typical_rt_s: Annotated[
        float | None, Option(help="The response time on a hard trial. By default 1, or 3.5 for pairs.")
    ] = None,
    noise_sd: Annotated[float, Option(help="The standard deviation of a continuous response.")] = 1.0,
    gap_s: Annotated[float, Option(help="The rest of a trial's time: fixation, feedback, pause.")] = 1.0,
    target_error: Annotated[float | None, Option(min=0, help="Say how many trials reach this error.")] = None,
    difference: Annotated[
        float | None,
        Option(
            help="Give the power to find this difference between two groups' thresholds; in decades on a log scale."
        ),
    ] = None,
    between_sd: Annotated[
        float | None, Option(help="With --difference: the SD of thresholds in a group. By default 7% of the range.")
    ] = None,
    within: Annotated[
        bool,
        Option(
            "--within",
            help="With --difference: compare conditions within people; --between-sd is the SD of their differences.",
        ),
    ] = False,
    figure: Annotated[Path | None, Option(help="A .png, .pdf or .svg file. By default EXPERIMENT-plan.png.")] = None,
    scores: Annotated[Path | None, Option(help="A .csv file for every participant's errors, or for the power.")] = None,
    seed: int = 0,
    jobs: Annotated[int | None, Option(help="Processes to run in. By default one a core.")] = None,
    cluster: Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")] = None,
) -> None:
    """See how many trials, minutes and people a study needs."""
    study = rtgp.Experiment.from_file(experiment)
    figure = figure or Path(f"{experiment.stem}-plan.png")
    _check_output("--figure", figure, FIGURE_SUFFIXES)
    if scores:
        _check_output("--scores", scores, (".csv",))
    if difference is None and (within or between_sd is not None):
        raise CommandError(f"{'--within' if within else '--between-sd'} applies only with --difference")
    if difference is not None and target_error is not None:
        raise CommandError("--target-error and --difference ask different questions; give one")
    options: dict[str, Any] = {
        "truth": _load_truth(truth) if truth else None,
        "participants": participants,
        "behaviour": behaviour,
        "typical_rt_s": typical_rt_s,
        "noise_sd": noise_sd,
        "seed": seed,
        "jobs": jobs,
        "cluster": cluster,
        "progress": True,
    }
    if difference is None:
        simulation = rtgp.simulate(study, gap_s=gap_s, **options)
        print(simulation)
        if target_error is not None:
            trial_count = simulation.trials_needed(target_error)
            requirement = f"{trial_count} trials" if trial_count else "more trials than [stop] allows"
            print(f"9 in 10 participants need {requirement} to stay within an error of {target_error:g}.")
        table, plot = simulation.scores, simulation.plot
    else:
        analysis = simulate_power(study, difference, between_sd, within=within, **options)
        print(analysis)
        table, plot = analysis.compute_power().melt(value_name="power", ignore_index=False).reset_index(), analysis.plot
    if scores:
        save_table(table, scores)
    plot().savefig(figure)
    print(f"The figure is in {figure}.")


def _check_output(option: str, path: Path, suffixes: tuple[str, ...]) -> None:
    """Validate `path` before the simulation, which is slow."""
    if path.suffix.lower() not in suffixes:
        raise CommandError(f"{option}: {path} must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise CommandError(f"{option}: there is no directory {path.parent}")


def _load_truth(path: Path) -> Truth:
    truth: Truth | None = runpy.run_path(str(path)).get("truth")
    if truth is None:
        raise CommandError(f"--truth: {path} defines no function named truth")
    return truth
