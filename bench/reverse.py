"""HAProxy and nginx, which stand for the limit.

They are reverse proxies: no CONNECT, no policy, and a certificate made beforehand. Like proxyd
they add the secret, verify the origin, and write each line of their log at once, unbuffered.
"""

import subprocess

from .peers import Peer
from .process import Command
from .stage import ORIGIN_ADDRESS, ORIGIN_HOST, ORIGIN_PORTS, SECRET, SECRET_FIELD
from .workloads import Route


class ReverseProxy(Peer):
    reverse = True

    def write_config(self, template: str, **more: str) -> str:
        self.ca_file = self.stage.ca.certificate_file
        file = self.folder / "config"
        file.write_text(template.format(
            port={route.name: port for route, port in self.ports.items()},
            origin={route.name: f"{ORIGIN_ADDRESS}:{port}" for route, port in ORIGIN_PORTS.items()},
            pair=self.stage.ca.issue([ORIGIN_HOST]), ca=self.ca_file, host=ORIGIN_HOST,
            field=SECRET_FIELD, secret=SECRET, **more,
        ))
        return str(file)


HAPROXY_CONFIG = """\
global
  nbthread 1
  maxconn 6000
  log stdout format raw local0
  ssl-default-bind-options no-tls-tickets
  tune.ssl.cachesize 0
  {tuning}
defaults
  log global
  mode http
  option httplog
  timeout connect 5s
  timeout client 600s
  timeout server 600s
  http-reuse always
listen plain
  bind 127.0.0.1:{port[PLAIN]}
  server origin {origin[PLAIN]}
listen inspected
  bind 127.0.0.1:{port[INSPECTED]} ssl crt {pair} alpn http/1.1
  http-request set-header {field} {secret}
  server origin {origin[INSPECTED]} ssl verify required ca-file {ca} sni str({host})
listen http2
  bind 127.0.0.1:{port[HTTP2]} ssl crt {pair} alpn h2
  http-request set-header {field} {secret}
  server origin {origin[HTTP2]} ssl verify required ca-file {ca} sni str({host}) alpn h2
listen tunnel
  mode tcp
  option tcplog
  {tunnel_options}
  bind 127.0.0.1:{port[TUNNEL]}
  server origin {origin[TUNNEL]}
"""


def haproxy_ports(first: int) -> dict[Route, int]:
    return {
        Route.PLAIN: first, Route.INSPECTED: first + 1, Route.HTTP2: first + 2,
        Route.TUNNEL: first + 3, Route.REDIRECTED: first + 3,
    }


class Haproxy(ReverseProxy):
    name = "haproxy"
    ports = haproxy_ports(3200)
    tuning = ""
    # Saves a packet and a wake-up for each connection. Splicing does not pay for a kilobyte.
    tunnel_options = "option tcp-smart-accept\n  option tcp-smart-connect"

    def prepare(self) -> Command:
        self.version = self.run("haproxy", "-v").partition(" - ")[0]
        self.access_log = self.stage.log_file(self.name)
        return ["haproxy", "-db", "-f", self.write_config(
            HAPROXY_CONFIG, tuning=self.tuning, tunnel_options=self.tunnel_options
        )]


class BulkHaproxy(Haproxy):
    """Its buffer size holds for the whole process, so bulk has a process of its own."""

    name = "haproxy-bulk"
    ports = haproxy_ports(3210)
    tuning = "tune.bufsize 65536\n  tune.pipesize 1048576"
    tunnel_options = "option splice-request\n  option splice-response"


NGINX_CONFIG = """\
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
  access_log access.log;
  keepalive_requests 100000000;
  keepalive_timeout 600;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  upstream plain {{ server {origin[PLAIN]}; keepalive 128; keepalive_requests 100000000; }}
  upstream secure {{ server {origin[INSPECTED]}; keepalive 128; keepalive_requests 100000000; }}
  proxy_http_version 1.1;
  proxy_max_temp_file_size 0;
  {tuning}
  ssl_protocols TLSv1.3;
  ssl_session_tickets off;
  ssl_certificate {pair};
  ssl_certificate_key {pair};
  proxy_ssl_protocols TLSv1.3;
  proxy_ssl_verify on;
  proxy_ssl_trusted_certificate {ca};
  proxy_ssl_name {host};
  proxy_ssl_server_name on;
  server {{
    listen 127.0.0.1:{port[PLAIN]} backlog=4096;
    proxy_set_header Connection "";
    proxy_set_header Host {host};
    location / {{ proxy_pass http://plain; }}
  }}
  server {{
    listen 127.0.0.1:{port[INSPECTED]} ssl backlog=4096;
    listen 127.0.0.1:{port[HTTP2]} ssl http2 backlog=4096;
    proxy_set_header Connection "";
    proxy_set_header Host {host};
    proxy_set_header {field} {secret};
    location / {{ proxy_pass https://secure; }}
  }}
}}
"""


class Nginx(ReverseProxy):
    """Its proxy_pass has no HTTP/2, so it speaks HTTP/1.1 to the origin."""

    name = "nginx"
    ports = {Route.PLAIN: 3220, Route.INSPECTED: 3221, Route.HTTP2: 3222}
    tuning = ""

    def prepare(self) -> Command:
        self.version = subprocess.check_output(
            ["nginx", "-v"], stderr=subprocess.STDOUT, text=True
        ).strip()
        self.access_log = self.folder / "access.log"
        config = self.write_config(NGINX_CONFIG, tuning=self.tuning)
        return ["nginx", "-p", self.folder, "-e", "stderr", "-c", config]


class BulkNginx(Nginx):
    name = "nginx-bulk"
    ports = {route: port + 10 for route, port in Nginx.ports.items()}
    tuning = "proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;"
