import shlex

from tests.pipeline import Store, cli


def test_the_demo_shows_each_kind_of_trouble_and_leaves_the_users_own_store_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("YARNLINE_DB", str(tmp_path / "mine.db"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    done, (made,) = cli("demo", "--once"), tmp_path.rglob("*.db")
    store = Store(made)
    assert made.name == "demo.db"
    assert {app["job"]: app["cause"] for app in store.ask("apps", "--outcome", "failed,killed")} == {
        **dict.fromkeys(("load_orders", "export_ledger", "churn_scores"), "service_unreachable"),
        "explore-clicks": "killed_by_user",
        "build-index": "physical_memory",
        "stream-clicks": "node_lost",
    }
    (retried,) = store.ids("apps", "--name", "train-model")
    assert [attempt["state"] for attempt in store.app(retried)["attempts"]] == ["FAILED", "FINISHED"]
    assert store.states("root.etl.adhoc") == ["RUNNING", "DRAINING", "STOPPED"]
    assert {alert["rule"] for alert in store.ask("alerts")} == {
        "app_failed",
        "node_lost",
        "container_leaked",
        "ledger_by_the_close",
    }
    assert (store.ask("jobs")[0]["job"], store.ask("sizing")[0]["reason"]) == ("daily_revenue", "oversized")
    assert all(row["suggested_mb"] > row["peak_mb"] for row in store.ask("sizing"))
    store.verify()
    suggestions = [shlex.split(line)[1:] for line in done.stdout.splitlines() if line.startswith("  yarnline ")]
    assert [bool(store.cli(*words).stdout) for words in suggestions] == [True] * 6
    assert "already holds a history" in store.cli("demo", "--once").stderr
