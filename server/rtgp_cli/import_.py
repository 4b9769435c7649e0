from typing import Annotated

from typer import Option

from rtgp_cli._errors import CommandError, print_notes
from rtgp_cli._options import ApiKey, DatabaseAddress, KeyFile, PasswordFile, ServerUrl
from rtgp_cli._read_options import Files, ParsedReadOptions, with_read_options
from rtgp_server.settings import Settings
lazy from rtgp.io.export import read_exported_sessions
lazy from rtgp.io.identity import describe_sessions
lazy from rtgp.io.study import read_study
lazy from rtgp.io.text import format_list, quote_text
lazy from rtgp_cli._importing import append_trials, create_sessions, iterate_imports
lazy from rtgp_cli._stores import open_store, resolve_identifier


@with_read_options
def command(
    options: ParsedReadOptions,
    files: Files,
    into: Annotated[
        str | None,
        Option(
            "--into",
            "--experiment",
            "--session",
            metavar="ID",
            help="A session's id; or an experiment's id or name, to create the files' sessions in it.",
        ),
    ] = None,
    participant: Annotated[str | None, Option(help="The new session's participant, in place of the file's.")] = None,
    finish: Annotated[bool, Option("--finish", help="End the sessions, so that they seed a population prior.")] = False,
    again: Annotated[bool, Option("--again", help="Import even if the participants or trials are stored.")] = False,
    server: ServerUrl = None,
    api_key: ApiKey = None,
    key_file: KeyFile = None,
    database: DatabaseAddress = Settings.database,
    database_password_file: PasswordFile = None,
) -> None:
    """Add trials from files to sessions, to continue them or to seed a population prior.

    If an import is interrupted, run the same command again: it stores only what is missing.
    """
    with open_store(server, api_key, key_file, database, database_password_file) as store:
        stored, session = resolve_identifier(store, into)
        if session and participant:
            raise CommandError(f"--participant names a new session, but {session.id} is of {session.participant!r}")
        exported = [each for path in files for each in read_exported_sessions(stored.experiment, path)]
        study = read_study(files, options, stored.experiment)
        keys = [key for key, _ in study.iterate_sessions()]
        print_notes([*study.notes, f"Read {describe_sessions(keys)}."])
        names = dict.fromkeys(key.participant for key in keys)
        if (session or participant) and len(names) > 1:
            raise CommandError(
                f"a session takes one participant's trials, and these are of {format_list(map(quote_text, names))}; "
                "pick one with --where participant=NAME, or import into the experiment under their own names"
            )
        if session and len(keys) > 1:
            raise CommandError(f"the files hold {len(keys)} sessions; pick one with --where, or give --merge sessions")
        imports = iterate_imports(study, participant, finish, {each.id: each for each in exported})
        if session:
            append_trials(store, session, next(imports), again)
        else:
            create_sessions(store, stored.id, imports, again)
