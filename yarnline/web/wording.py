"""yarnline's codes, in the plain words that the pages use. A site's own names are shown as they are."""

from typing import Final

from store.reading.columns import Record
from yarnline.alerts.rule import app_title
from yarnmodel import text, times
from yarnmodel.events import TIME_FIELDS

CAUSES: Final = {
    "killed_by_user": "Killed on request",
    "mapreduce_kill": "Killed through MapReduce",
    "cancelled": "Cancelled in its framework",
    "lifetime": "Ran past its time limit",
    "queue_removed": "Its queue was removed",
    "queue_stopped": "Its queue was stopped",
    "queue_unknown": "No such leaf queue",
    "queue_acl": "Not allowed in its queue",
    "queue_limit": "Too many apps in its queue",
    "bad_request": "Asked for more than is allowed",
    "physical_memory": "Went over its memory limit",
    "virtual_memory": "Went over its virtual memory limit",
    "log_volume": "Wrote too much log",
    "preemption": "Preempted",
    "opportunistic_eviction": "Evicted for a guaranteed container",
    "no_resources": "Gave up waiting for containers",
    "node_lost": "Its node was lost",
    "disk": "Its node's disks failed",
    "disk_full": "Its node's disk was full",
    "am_launch": "Its master could not be launched",
    "user_refused": "The node refused its user",
    "node_setup": "Its node is set up wrongly",
    "shuffle": "Could not fetch shuffle data",
    "localization": "Its files could not be fetched",
    "bad_launch": "Its command could not start",
    "missing_class": "A class or module is missing",
    "class_conflict": "Library versions conflict",
    "bad_config": "A setting is wrong",
    "service_unreachable": "A service could not be reached",
    "service_error": "A service returned an error",
    "throttled": "A service throttled it",
    "over_quota": "Over a quota",
    "access_denied": "Access was denied",
    "credentials": "Credentials missing or expired",
    "tls": "A certificate was not trusted",
    "missing_input": "Its input is missing",
    "missing_table": "A table is missing",
    "output_exists": "Its output exists already",
    "write_conflict": "Two writers met",
    "bad_data": "Its data does not fit",
    "bad_query": "Its query is wrong",
    "jvm_memory": "Ran out of Java heap",
    "process_memory": "Ran out of memory outside the heap",
    "size_limit": "Went over a size limit",
    "native_crash": "A process crashed",
    "heartbeat_timeout": "A worker fell silent",
    "task_timeout": "A task timed out",
    "checkpoint": "A checkpoint failed",
    "am_silent": "Its master fell silent",
    "master_exit": "Its master ended early",
    "user_code": "Its own code failed",
    "spark_executors": "Too many executors failed",
    "spark_context": "Spark's context did not start",
    "spark_early_exit": "Spark's driver ended early",
    "spark_am_fault": "Spark's master failed",
    "spark_stage": "A Spark stage failed",
    "mapreduce": "A MapReduce task failed",
    "worker_exit": "A worker ended early",
    "signal": "Ended by a signal",
    "unknown": "Cause not known",
}
RULES: Final = {
    "app_failed": "App failed",
    "app_leaked": "App leaked",
    "app_running": "App runs long",
    "app_waiting": "App waits long",
    "cluster_empty": "Cluster has no nodes",
    "container_leaked": "Container leaked",
    "container_localizing": "Container is slow to start",
    "failure_trend": "New or surging failure",
    "host_failing": "Host fails many apps",
    "instance_restarting": "Service instance keeps restarting",
    "job_deadline": "Job missed its deadline",
    "job_missing": "Job did not start",
    "job_overlap": "Job runs twice at once",
    "job_slow": "Job is slower than usual",
    "kill_ignored": "App outlives its kill",
    "livy_submission_lost": "Livy lost a submission",
    "node_lost": "Node lost",
    "node_unhealthy": "Node unhealthy",
    "pipeline_lagging": "Recording is behind",
    "queue_draining": "Stopped queue still has apps",
    "queue_leaked": "Queue leaked",
    "queue_starved": "Queue starved",
    "reservation_stuck": "Reservation stuck",
    "rights_missing": "YARN hides apps from yarnline",
    "rm_restarted": "ResourceManager restarted",
    "service_degraded": "Service degraded",
    "session_idle": "Session idle",
    "session_leaked": "Livy session leaked",
    "source_down": "Source cannot be read",
    "state_store_stuck": "ResourceManager cannot save apps",
}
_REASONS: Final = {
    "am_limit": "the queue's limit on masters",
    "app_limit": "the limit on running apps",
    "no_nodes": "a cluster with no nodes",
    "user_limit": "the user limit",
    "no_room": "a full queue",
}
_BLAMES: Final = {"job": "the job's fault", "platform": "the platform's fault", "dependency": "another service's fault"}
_LABELS: Final = {
    "absolute_capacity": "share of the cluster",
    "max_capacity": "maximum capacity",
    "min_mb": "minimum",
    "max_mb": "maximum",
    "max_apps": "most running apps",
    "max_submitted_apps": "most apps",
    "max_submitted_apps_per_user": "most apps per user",
    "max_am_share": "masters' share",
    "max_container_mb": "largest container",
    "max_container_vcores": "most vcores in a container",
    "min_user_limit_percent": "least share of a user, in percent",
    "acl_submit": "may submit",
    "acl_administer": "may administer",
    "acl_priority": "may set priorities",
    "preemptable_within": "preemptable within the queue",
    "max_lifetime_s": "longest lifetime",
    "default_lifetime_s": "default lifetime",
    "rm": "ResourceManager",
    "rm_id": "ResourceManager's id",
    "nm_exit_code": "exit code on the node",
    "rm_exit_code": "exit code",
    "am_container": "master",
}


def cause(code: str | None) -> str:
    return CAUSES.get(code or "", code or "")


def rule(name: str) -> str:
    return RULES.get(name, name)


def reason(code: str) -> str:
    """Why an app waits, or why something counts as a leak."""
    return _REASONS.get(code, code.replace("_", " "))


def blame(code: str | None) -> str:
    return _BLAMES.get(code or "", "")


def label(name: str) -> str:
    """A field's name."""
    return _LABELS.get(name) or name.removesuffix("_mb").removesuffix("_ms").replace("_", " ")


def value(found: object, name: str = "") -> str:
    """The value of the field with this name."""
    match found:
        case None:
            return "unset"
        case bool():
            return "yes" if found else "no"
        case list():
            return ", ".join(map(value, found)) or "none"
        case dict():
            return "; ".join(f"{label(key)} {value(each, key)}" for key, each in found.items()) or "none"
        case int() if name in TIME_FIELDS:
            return times.rfc3339(found)
        case int() if name.endswith("_mb"):
            return text.memory(found)
        case int() if name.endswith(("_ms", "_s")):
            return times.duration(found * (1000 if name.endswith("_s") else 1)) if found > 0 else "no limit"
    return (
        f"{found:g}"
        if isinstance(found, float)
        else str(found).strip() or ("as its parents allow" if name.startswith("acl_") else "none")
    )


def alert_summary(alert: Record) -> str:
    """It leads with the app's name. A failure's line is left to the description, which begins with it."""
    summary, code, app = str(alert["summary"]), alert["labels"].get("cause"), alert.get("app")
    if app and app["name"]:
        title = app_title(app["id"], app)
        summary = summary.replace(title, app["name"], 1) if title in summary else f"{app['name']}: {summary}"
    head, found, _ = summary.partition(f": {code}")
    return f"{head}: {cause(code)}" if code and found else summary
