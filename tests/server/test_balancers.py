"""Routes are accepted and followed by HAProxy and nginx, and fit Envoy's published schema."""

import csv
import http.client
import json
import operator
import random
import shutil
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

# The ids would break a configuration that took them for anything but text.
NEAR, TWIN, FAR = 'near; } # "$HOME"', "twin\nbackend é" + "x" * 3000, "far"
USUAL = {NEAR: 20.0, TWIN: 21.0, FAR: 60.0}
REQUESTS = 200

HAPROXY = """defaults
    mode http
    timeout connect 30s
    timeout client 30s
    timeout server 30s
frontend door
    bind unix@door.sock
    default_backend qoscast
"""
NGINX = """daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    include route.conf;
    server { listen unix:door.sock; location / { proxy_pass http://qoscast; } }
}
"""
BALANCERS = {
    "haproxy": (HAPROXY, "haproxy -db -f main.conf -f route.conf"),
    "nginx": (NGINX, "nginx -e stderr -p . -c main.conf"),
}


class Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.service.encode())

    def log_message(self, *_):
        pass


def stop(server):
    server.shutdown()
    server.server_close()


def write_table(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write_probes(path, minutes, failing=()):
    noise = random.Random(minutes[0])
    rows = []
    for minute in minutes:
        for user in range(4):
            for service, usual in USUAL.items():
                value = "" if service in failing else round(usual * noise.lognormvariate(0, 0.03), 2)
                rows.append([f"u{user}", service, 1_740_000_000 + 60 * minute, value, service not in failing])
    write_table(path, ["user", "service", "time", "latency_ms", "success"], rows)


@pytest.fixture
def backends(qoscast, tmp_path):
    """Three servers on loopback, a model of quiet times, and the probes of an outage of two."""
    servers = {service: ThreadingHTTPServer(("127.0.0.1", 0), Backend) for service in USUAL}
    for service, server in servers.items():
        server.service = service
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    addresses = [[service, f"http://127.0.0.1:{server.server_port}/"] for service, server in servers.items()]
    write_table(tmp_path / "services.csv", ["service", "url"], addresses)
    write_probes(tmp_path / "quiet.csv", range(60))
    write_probes(tmp_path / "outage.csv", range(60, 66), failing=[NEAR, TWIN])
    qoscast("fit quiet.csv --services services.csv --preset fast -o model.qos")
    yield servers
    for server in servers.values():
        stop(server)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def running(balancer, folder):
    """Gives a function that sends a request through the balancer, and says which service answered."""
    configuration, command = BALANCERS[balancer]
    (folder / "main.conf").write_text(configuration)
    door = folder / "door.sock"
    door.unlink(missing_ok=True)

    def is_open():
        assert process.poll() is None, "the configuration is refused"
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(door)) == 0

    def ask():
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.connect(str(door))
            connection.request("GET", "/")
            return connection.getresponse().read().decode()

    with subprocess.Popen(command.split(), cwd=folder) as process:
        try:
            until(is_open)
            yield ask
        finally:
            process.kill()


@pytest.mark.parametrize("balancer", BALANCERS)
def test_requests_follow_the_route_and_move_after_an_incident(balancer, backends, qoscast, tmp_path):
    if not shutil.which(balancer):
        pytest.skip(f"needs {balancer}")
    route = f"route model.qos --user u1 --format {balancer} --previous route.conf -o route.conf"
    qoscast(route)
    qoscast("route model.qos --user u1 -o route.json")
    shares = {
        one["service"]: one["share"] for one in json.loads((tmp_path / "route.json").read_text())["services"]
    }
    assert min(shares[NEAR], shares[TWIN]) > 0.3
    quiet = (tmp_path / "route.conf").read_text()
    with running(balancer, tmp_path) as ask:
        answered = Counter(ask() for _ in range(REQUESTS))
    assert set(answered) == {NEAR, TWIN}
    assert answered[NEAR] / REQUESTS == pytest.approx(shares[NEAR], abs=0.02)

    # The two servers still answer, so only the route can keep requests from them.
    qoscast("update model.qos outage.csv -o model.qos")
    qoscast(route)
    with running(balancer, tmp_path) as ask:
        assert {ask() for _ in range(20)} == {FAR}

    # With the old route, the backup stands in once they stop.
    (tmp_path / "route.conf").write_text(quiet)
    with running(balancer, tmp_path) as ask:
        stop(backends[NEAR])
        stop(backends[TWIN])
        until(lambda: ask() == FAR)


def broken_rules(message):
    """Applies the validation rules that Envoy's schema attaches to its fields."""
    from google.protobuf.message import Message
    from validate.validate_pb2 import required, rules

    checks = {
        "gte": operator.ge,
        "lte": operator.le,
        "min_len": lambda text, least: len(text) >= least,
        # The parser has refused undefined names, and each key is the same word.
        "defined_only": lambda *_: True,
        "keys": lambda *_: True,
    }
    for choice in message.DESCRIPTOR.oneofs:
        if choice.GetOptions().Extensions[required] and not message.WhichOneof(choice.name):
            yield f"{choice.name} required"
    given = {field.name for field, _ in message.ListFields()}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        for _, of_type in field.GetOptions().Extensions[rules].ListFields():
            for rule, bound in of_type.ListFields():
                if rule.name == "required":
                    holds = field.name in given
                else:
                    applies = field.name in given or rule.name == "min_len"
                    holds = not applies or checks[rule.name](getattr(value, "value", value), bound)
                if not holds:
                    yield f"{field.name} {rule.name}"
        if field.name in given and field.message_type and not field.message_type.GetOptions().map_entry:
            for part in [value] if isinstance(value, Message) else value:
                yield from broken_rules(part)


def test_envoy_gets_a_valid_assignment_with_priorities(backends, qoscast, tmp_path):
    from envoy.config.core.v3.health_check_pb2 import UNHEALTHY
    from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
    from google.protobuf import json_format

    def priorities():
        qoscast("route model.qos --user u1 --format envoy --name api --previous route.json -o route.json")
        assignment = json_format.Parse((tmp_path / "route.json").read_text(), ClusterLoadAssignment())
        assert not list(broken_rules(assignment))
        assert assignment.cluster_name == "api"
        assert [group.priority for group in assignment.endpoints] == list(range(len(assignment.endpoints)))
        found = []
        for group in assignment.endpoints:
            found.append({})
            for endpoint in group.lb_endpoints:
                service = endpoint.metadata.filter_metadata["qoscast"]["service"]
                address = endpoint.endpoint.address.socket_address
                assert (address.address, address.port_value) == backends[service].server_address
                found[-1][service] = endpoint.health_status != UNHEALTHY
        assignment.endpoints[0].lb_endpoints[0].load_balancing_weight.value = 0
        assert list(broken_rules(assignment)) == ["load_balancing_weight gte"]
        return found

    assert priorities() == [{NEAR: True, TWIN: True}, {FAR: True}]
    qoscast("update model.qos outage.csv -o model.qos")
    assert priorities() == [{FAR: True}, {NEAR: False, TWIN: False}]
