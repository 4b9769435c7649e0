"""Reading an experiment file together with the files that its pool names."""

from collections.abc import Mapping
from pathlib import Path

from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.pool_directories import list_files
from rtgp_server.participant.pool_files import check_sizes, get_format, needs_media


def read_experiment(file: Path) -> tuple[Experiment, dict[str, Path]]:
    """The experiment, and the path of each item that is to be uploaded. Paths in the file are relative to it."""
    path_by_item: dict[str, Path] = {}

    def list_directory(name: str) -> list[str]:
        path_by_item.update(list_files(file.parent / name))
        return list(path_by_item)

    experiment = Experiment.from_file(file, list_directory)
    if not path_by_item and not needs_media(experiment):
        return experiment, {}
    return experiment, {item: path_by_item.get(item, file.parent / item) for item in experiment.pool or {}}


def read_media(path_by_item: Mapping[str, Path]) -> dict[str, bytes]:
    """Check the types and sizes of all files before reading any."""
    for item, path in path_by_item.items():
        if not path.is_file():
            raise FieldError(("pool", item), f"there is no file {path}; if your own program shows it, pass --no-media")
        get_format(item)
    check_sizes({item: path.stat().st_size for item, path in path_by_item.items()})
    return {item: path.read_bytes() for item, path in path_by_item.items()}
