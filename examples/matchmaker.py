"""Seats parties in matches, with safe retries and backfill.

python3 examples/matchmaker.py --fleet demo red=4 green=4
"""

import argparse
import http.client
import json
import random
import ssl
import sys
import time
import urllib.error
import urllib.request
import uuid
from typing import Any

Json = dict[str, Any]

DEADLINE_SECONDS = 5
WAIT_SECONDS = 20
TRIES = 4


class Gateway:
    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        self.url = f"{url}/gameserverallocation"
        self.tls = tls

    def allocate(self, request: Json, region: str | None) -> Json | None:
        """Returns the server, or None if there is none."""
        seconds = WAIT_SECONDS + DEADLINE_SECONDS
        headers = {
            # Every try has the same key, so all of them together take seats only once.
            "idempotency-key": str(uuid.uuid4()),
            "muster-wait": f"{WAIT_SECONDS}s",
            "grpc-timeout": f"{seconds}S",
        }
        if region:
            headers["muster-prefer"] = f"region={region}"
        call = urllib.request.Request(self.url, json.dumps(request).encode(), headers)
        problem = ""
        for attempt in range(TRIES):
            pause = 0.2 * 2.0**attempt
            try:
                with urllib.request.urlopen(call, timeout=seconds + 1, context=self.tls) as reply:
                    server: Json = json.load(reply)
                    return server
            except urllib.error.HTTPError as refusal:
                problem = refusal.read().decode()
                if refusal.code == 429:
                    return None
                if refusal.code not in (409, 503, 504):
                    break
                pause = float(refusal.headers.get("retry-after", pause))
            except (OSError, http.client.HTTPException) as error:
                # It may have taken a server, which the next try will get.
                problem = str(error)
            time.sleep(pause * random.uniform(1, 1.5))
        raise RuntimeError(problem)


def seats_for(namespace: str, fleet: str, players: int) -> Json:
    """Asks for a running match with room for the party, or else for a new one."""
    selector = {
        "matchLabels": {"agones.dev/fleet": fleet},
        "counters": {"players": {"minAvailable": players}},
    }
    return {
        "namespace": namespace,
        "gameServerSelectors": [{**selector, "gameServerState": state} for state in ("ALLOCATED", "READY")],
        "counters": {"players": {"action": "Increment", "amount": players}},
    }


def party(text: str) -> tuple[str, int]:
    name, players = text.split("=")
    return name, int(players)


def main() -> None:
    parser = argparse.ArgumentParser(description="Seats parties in matches.")
    parser.add_argument("parties", nargs="+", type=party, metavar="NAME=PLAYERS")
    parser.add_argument("--fleet", required=True)
    parser.add_argument("--namespace", default="default")
    parser.add_argument("--region", help="the region to try first")
    parser.add_argument("--gateway", default="http://127.0.0.1:9350", metavar="URL")
    parser.add_argument("--tls", nargs=3, metavar=("CERT", "KEY", "CA"), help="for a real gateway")
    args = parser.parse_args()

    tls = ssl.create_default_context(cafile=args.tls[2] if args.tls else None)
    if args.tls:
        tls.load_cert_chain(args.tls[0], args.tls[1])
    gateway = Gateway(args.gateway, tls)
    for name, players in args.parties:
        try:
            server = gateway.allocate(seats_for(args.namespace, args.fleet, players), args.region)
        except RuntimeError as problem:
            sys.exit(f"{name}: {problem}")
        if server is None:
            sys.exit(f"{name}: no server has room for {players}")
        address = f"{server['address']}:{server['ports'][0]['port']}"
        seats = "{count} of {capacity} seats taken".format(**server["counters"]["players"])
        print(f"{name}: {server['gameServerName']} at {address}, {seats}")


if __name__ == "__main__":
    main()
