"""The doctor's look at the settings for gateways."""

from integrations.headers import FOR_HOSTS, unused_hosts
from integrations.slack import VARIABLE as DIGEST_HOOK
from workers.cli.doctor_report import Report
from workers.wiring import Wiring

_ADDRESSES = (
    *("JIRA_URL", DIGEST_HOOK),
    *("ANTHROPIC_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL"),
)


def check_headers(wiring: Wiring, report: Report) -> None:
    if FOR_HOSTS not in wiring.environ:
        return
    urls = [wiring.environ.get(name, "").strip() for name in _ADDRESSES]
    for forge in wiring.config.forges:  # the hosted forges have their API at api.<host>
        urls += [forge.url, forge.api_url or forge.url.replace("://", "://api.")]
    with report.check("headers") as check:
        if unused := unused_hosts(urls, wiring.environ):
            check.warn(
                f"{FOR_HOSTS} names {', '.join(unused)}, but no address in your settings has that "
                "host and port. Write the host exactly as it is in the address."
            )
        else:
            check.ok(f"each host in {FOR_HOSTS} is in your settings")
