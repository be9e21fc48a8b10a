"""A real Kafka broker: in a container where Docker runs, and otherwise from Maven Central's jars."""

import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from tests.real.services import JAVA, InContainer, InProcess, free_ports, has_docker, jars

VERSION = "4.4.0"


class Kafka:
    def __init__(self, server, port):
        self.address, self.server, self.kill = f"127.0.0.1:{port}", server, server.kill

    def start(self):
        self.server.start()
        with self.admin():
            pass

    def admin(self):
        options = {"bootstrap_timeout_ms": 120_000, "reconnect_backoff_max_ms": 300}
        return closing(KafkaAdminClient(bootstrap_servers=self.address, **options))

    def read(self, topic):
        """Every record that the topic now holds."""
        with closing(KafkaConsumer(bootstrap_servers=self.address, auto_offset_reset="earliest")) as consumer:
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            ends, records = consumer.end_offsets(partitions), []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                records += [record for batch in consumer.poll(200).values() for record in batch]
        return records


@contextmanager
def start_kafka(settings=None, port=None):
    """`settings` can name local files, so a broker with any is always a local process."""
    port = port or free_ports(2)
    docker = has_docker() and not settings
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": f"PLAINTEXT://{'' if docker else '127.0.0.1'}:{port},CONTROLLER://127.0.0.1:{port + 1}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@127.0.0.1:{port + 1}",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "auto.create.topics.enable": "false",
        "broker.session.timeout.ms": 3000,  # A broker that was killed waits this long to be let back in.
        "broker.heartbeat.interval.ms": 500,
    } | (settings or {})
    with tempfile.TemporaryDirectory() as folder:
        if docker:
            variables = {f"KAFKA_{name.upper().replace('.', '_')}": str(value) for name, value in settings.items()}
            server = InContainer(f"apache/kafka:{VERSION}", port, port, variables)
        else:
            lines = (f"{name}={value}\n" for name, value in (settings | {"log.dirs": "data"}).items())
            Path(folder, "properties").write_text("".join(lines))
            java = [*JAVA, "-Xmx512m", "-cp", f"{jars('Kafka', Path(__file__).with_name('pom.xml'), VERSION)}/*"]
            tool = ["kafka.tools.StorageTool", "format", "-t", "yarnlineTestCluster001", "-c", "properties"]
            done = subprocess.run([*java, *tool], cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr[-2000:]
            server = InProcess([*java, "kafka.Kafka", "properties"], folder)
        broker = Kafka(server, port)
        try:
            broker.start()
            yield broker
        finally:
            server.close()
