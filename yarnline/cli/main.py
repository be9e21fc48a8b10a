"""The commands and their options."""

import argparse
import os
import sys
from functools import cache
from importlib import import_module
from typing import Any, Final, NoReturn

from collectors.scrub import use_site_patterns
from store.reading.query import queries
from yarnline.cli.log import flush_log, start_logging
from yarnline.config import settings
from yarnmodel.alerts import Match
from yarnmodel.errors import FilterError, NotFound, Problem, UsageError
from yarnmodel.text import inert

_EXAMPLES: Final = """to begin:
  yarnline demo --once                           see what it does, with no cluster
  yarnline run --rm http://rm.example.com:8088   record your cluster
  yarnline apps --outcome failed --since '1h ago'
"""


def main() -> NoReturn:
    start_logging()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.setswitchinterval(0.001)  # Otherwise each row that is read can wait 5 ms for a busy thread.
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except OSError as error:  # The reader has gone, as `head` does, or its disk is full.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0 if isinstance(error, BrokenPipeError) else _fail(error, 1)
    sys.exit(status)


def run(words: list[str]) -> int:
    arguments = parser().parse_args(words or ["--help"])
    module, _, function = arguments.handler.partition(":")
    try:
        loaded = settings.load(vars(arguments), os.environ)
        use_site_patterns(loaded.scrub_patterns)
        getattr(import_module(f"yarnline.cli.{module}"), function)(arguments, loaded)
    except FilterError as error:
        return _fail(f"{_flag(error.name)}: {error.why}.", 2)
    except NotFound as error:
        flags = "".join(f" {_flag(name)} {value}" for name, value in error.filters.items())
        return _fail(f"{error} See: yarnline {error.see}{flags}" if error.see else error, 1)
    except Problem as problem:
        return _fail(problem, 2 if isinstance(problem, UsageError) else 1)
    return 0


@cache
def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="yarnline",
        description="A flight recorder for Hadoop YARN.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, handler: str, about: str, among: Any = commands) -> argparse.ArgumentParser:
        sub: argparse.ArgumentParser = among.add_parser(
            name, help=about, description=f"{about[0].upper()}{about[1:]}.", allow_abbrev=False
        )
        sub.set_defaults(handler=handler)
        common = sub.add_argument_group("options of every command")
        common.add_argument("--db", metavar="PATH_OR_URL", help="the store (default: in your data folder)")
        common.add_argument("--config", metavar="FILE", help="a TOML file of settings")
        common.add_argument("--cluster", metavar="NAME", help="the cluster's name in the store")
        return sub

    def polling(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--rm", action="append", metavar="URL", help="a ResourceManager; repeat it for an HA set")
        sub.add_argument("--livy", action="append", metavar="URL", help="a Livy server; give every one that you have")
        sub.add_argument("--interval", metavar="DURATION", help="of every poll (default: RM 5s, NodeManagers 2s)")

    def listening(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--listen", metavar="HOST:PORT", help="where to serve (default: on 127.0.0.1)")

    def formats(sub: argparse.ArgumentParser, *more: str) -> None:
        sub.add_argument("--format", choices=("table", "json", "csv", *more))
        sub.add_argument("--limit", type=_positive, metavar="N", help="at most this many rows (a table's default: 40)")

    def recording(sub: argparse.ArgumentParser) -> None:
        polling(sub)
        listening(sub)
        sub.add_argument("--once", action="store_true", help="read every source once, pass it on and exit")
        sub.add_argument("--moved", action="store_true", help="the cluster is the same, though its addresses are new")

    def kafka(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--kafka", action="append", metavar="HOST:PORT", help="a Kafka broker; can be repeated")

    recording(command("run", "roles:run", "record a cluster"))

    sub = command("collect", "roles:collect", "poll a cluster into Kafka")
    kafka(sub)
    recording(sub)
    sub.add_argument(
        "--shard", metavar="K/N", help="poll only this part of the nodes; part 1 also reads the apps and queues"
    )

    sub = command("process", "roles:process", "derive events from Kafka into the store")
    kafka(sub)
    listening(sub)

    listening(command("serve", "roles:serve", "serve the store over HTTP, and alert"))

    sub = command("demo", "demo:demo", "replay a recording of a real cluster into a scratch store")
    listening(sub)
    sub.add_argument("--once", action="store_true", help="exit afterwards, leaving the store to explore")

    polling(command("doctor", "doctor:doctor", "check that the cluster can be recorded well"))

    about = "add history from before yarnline ran"
    sources = commands.add_parser("import", help=about, description=f"A{about[1:]}.").add_subparsers(
        metavar="SOURCE", required=True
    )
    sub = command("rm-log", "importing:rm_log", "import a ResourceManager's log, summary or audit files", sources)
    sub.add_argument("files", nargs="+", metavar="FILE", help="plain or compressed, in any order")
    sub.add_argument(
        "--timezone", metavar="ZONE", help="of the log's times, like Europe/Berlin (default: as the log shows)"
    )
    sub = command("ats", "importing:from_ats", "import all that a Timeline Server has", sources)
    sub.add_argument("server", metavar="URL", help="its web address, like http://ats.example.com:8188")

    sub = command("app", "queries:show_app", "tell one application's story")
    sub.add_argument("id", metavar="ID", help="an app, attempt or container id, or a URL that holds one")
    formats(sub)

    sub = command("cluster", "queries:show_cluster", "show the whole cluster at an instant")
    sub.add_argument("--at", metavar="TIME", help="the instant (default: now)")
    formats(sub)

    for name, query in queries().items():
        sub = command(name, "queries:show_list", query.help)
        for each in query.filters:
            form: dict[str, Any] = (
                {"metavar": each.metavar} if each.metavar else {"action": "store_const", "const": "true"}
            )
            sub.add_argument(_flag(each.name), help=each.help.replace("%", "%%"), **form)
        formats(sub, "parquet")
        if name == "dead-letters":
            clear = {"dest": "handler", "const": "upkeep:clear_dead_letters", "default": "queries:show_list"}
            sub.add_argument("--clear", action="store_const", help="remove them instead", **clear)  # type: ignore[arg-type]
        sub.add_argument("--output", metavar="FILE", help="write to this new file, whose ending can give the format")

    sub = command("kill", "actions:kill", "kill an application, and audit it")
    sub.add_argument("id", metavar="APP_ID")
    sub.add_argument("--rm", action="append", metavar="URL", help="a ResourceManager (default: those in the store)")
    sub.add_argument("--yes", action="store_true", help="do not ask")
    sub.add_argument("--reason", default="", metavar="TEXT", help="for the audit and the app's diagnostics")

    sub = command("silence", "actions:silence", "hold back the notices of some alerts for a while")
    for key in (key for key in Match.__struct_fields__ if key != "cluster"):
        sub.add_argument(f"--{key}", action="append", help=f"those of this {key}")
    sub.add_argument("--everything", action="store_true", help="every alert")
    sub.add_argument("--from", dest="start", metavar="TIME", help="when it starts, like 22:00 (default: now)")
    sub.add_argument("--for", dest="lasting", default="2h", metavar="DURATION", help="how long (default: 2h)")
    sub.add_argument("--reason", default="", metavar="TEXT", help="for the audit")
    sub.add_argument("--end", type=_positive, metavar="NUMBER", help="end this silence instead")

    sub = command("release-kills", "actions:release_kills", "let automatic kills go on after the breaker has held them")
    sub.add_argument("--reason", default="", metavar="TEXT", help="for the audit")

    sub = command("backtest", "backtest:show", "list what the alert rules would have fired in the past")
    sub.add_argument("--since", metavar="TIME", help="from this time, like '7d ago' (default: all the history)")
    sub.add_argument("--until", metavar="TIME", help="up to this time (default: now)")
    sub.add_argument("--rule", action="append", metavar="NAME", help="only this rule, even if it is off")
    formats(sub)
    command("test-alert", "actions:test_alert", "send a test notice to every receiver")
    command("verify", "upkeep:verify", "check the whole store against its events")
    command("rebuild", "upkeep:rebuild", "make the store's views again from its events")
    sub = command("rejudge", "rejudge:rejudge", "judge the stored failures, and name the jobs, again by today's rules")
    sub.add_argument("--dry-run", action="store_true", help="only count what would change")
    sub = command("scrub", "upkeep:scrub", "remove secrets from what is already stored")
    sub.add_argument("--dry-run", action="store_true", help="only count them")
    command("backup", "upkeep:backup", "copy a SQLite store, even while it is recording").add_argument(
        "file", metavar="FILE"
    )
    sub = command("bundle", "bundle:bundle", "write one app or window, with what went on around it, as a small store")
    sub.add_argument("--app", metavar="ID", help="this app, and what ran beside it")
    sub.add_argument("--since", metavar="TIME", help="or all from this time, like '2h ago'")
    sub.add_argument("--until", metavar="TIME", help="up to this time (default: now)")
    sub.add_argument(
        "--anonymise", "--anonymize", action="store_true", help="replace users, hosts, queues, names and tags"
    )
    sub.add_argument("--output", metavar="FILE", required=True, help="a new file")
    sub = command("prune", "upkeep:prune", "remove old containers and apps, keeping their usage")
    for kind in ("containers", "apps"):
        sub.add_argument(
            f"--keep-{kind}", metavar="DURATION", help=f"remove the {kind} that ended longer ago than this"
        )
    sub.add_argument("--dry-run", action="store_true", help="only count them")
    sub = command("archive", "upkeep:archive", "move ended containers and old node samples to Parquet files")
    sub.add_argument(
        "--older-than", dest="archive_after", metavar="DURATION", help="what ended longer ago than this (default: 7d)"
    )
    sub.add_argument(
        "--to",
        dest="archive_to",
        metavar="PLACE",
        help="a folder, or an s3:// or hdfs:// address (default: the store's archive)",
    )
    sub.add_argument("--moved", action="store_true", help="only note that the store or its archive has a new place")
    return top


def _positive(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError("it must be a whole number above 0")
    return int(text)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _fail(error: Exception | str, status: int) -> int:
    flush_log()
    print(f"yarnline: {inert(str(error))}", file=sys.stderr)
    return status


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"yarnline {version('yarnline')}")
        parser.exit()
