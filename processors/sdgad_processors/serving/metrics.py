"""What `/metrics` shows of `serve`."""

from prometheus_client import Counter, Gauge, Histogram

from sdgad_schemas.policy import ACTIONS

REQUESTS = Counter("sdgad_serve_requests", "Requests, by their status.", ["route", "code"])
SECONDS = Histogram(
    "sdgad_serve_seconds",
    "From a request's arrival to its response.",
    ["route"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5),
)
_DECISIONS = Counter("sdgad_serve_decisions", "Payments decided.", ["decision"])
DECISIONS = {action: _DECISIONS.labels(action) for action in ACTIONS}
RULE_MATCHES = Counter("sdgad_serve_rule_matches", "Payments that matched a rule.", ["rule"])
FALLBACKS = Counter("sdgad_serve_fallbacks", "Payments decided without a score.")
STALE = Gauge("sdgad_serve_stale", "1 while answers are marked stale.")
SPOOL_BYTES = Gauge("sdgad_serve_spool_bytes", "What Kafka has yet to get.")
SPOOL_LIMIT = Gauge("sdgad_serve_spool_limit_bytes", "At this, payments are refused.")
PENDING_NODES = Gauge("sdgad_serve_pending_nodes", "Nodes with payments that the state lacks.")
POLICY = Gauge("sdgad_serve_policy_info", "The policy that decides.", ["version"])
POLICY_REFUSED = Gauge("sdgad_serve_policy_refused", "1 while the live policy is unusable.")
