import shlex

import pytest

from rtgp_cli import main


@pytest.fixture
def run_command(capsys):
    """Run a command line, check its exit status, and return what it printed."""

    def run_command(line, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main(shlex.split(line))
        output = capsys.readouterr()
        assert exit_info.value.code == status, output.err
        return output.out + output.err

    return run_command


@pytest.fixture(params=["server", "database"])
def format_store_options(request):
    """The options that reach a server's data, through HTTP and directly."""

    def format_store_options(server):
        if request.param == "server":
            return f"--server {server.url} --api-key {server.key}"
        return f"--database {shlex.quote(server.database)}"

    return format_store_options


@pytest.fixture
def estimates_only(monkeypatch):
    """Skip the slow parts of `rtgp fit` that have their own tests: the report's pictures, and the study."""

    def refuse_study(*_, **__):
        raise RuntimeError("skipped in this test")

    monkeypatch.setattr("rtgp.figures.summary.arrange_charts", lambda _: [])
    monkeypatch.setattr("rtgp_cli.fit.fit_study", refuse_study)
