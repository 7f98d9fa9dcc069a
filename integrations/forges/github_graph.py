"""What only GitHub's GraphQL API knows: review threads, merge queues, and a token's account."""

from dataclasses import replace
from typing import Any, NamedTuple

from council_bot.domain.pull_request import PullRef, QueueEntry
from council_bot.errors import Refused, TooLarge, Unavailable
from integrations.forges.base import STATUS_NAME
from integrations.forges.client import MAX_PAGES, RATE_LIMIT_WAIT, Api, Forbidden

_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      nodes { id isResolved comments(first: 1) { nodes { id } } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}"""
RESOLVE = "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { id } } }"
# A queue builds at most 100 entries at a time, so those further back have no commit yet.
_QUEUE = """query($owner: String!, $name: String!, $branch: String!, $context: String!) {
  repository(owner: $owner, name: $name) { mergeQueue(branch: $branch) {
    entries(first: 100) { nodes {
      position
      headCommit { ...ours }
      pullRequest { number headRefOid commits(last: 1) { nodes { commit { ...ours } } } }
    } }
  } }
}
fragment ours on Commit { oid status { context(name: $context) { state description } } }"""
ENQUEUE = """mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}"""
DEQUEUE = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }"


class _UnknownField(Refused):
    """The server is older than the field."""


class Thread(NamedTuple):
    id: str
    resolved: bool


def threads(api: Api, ref: PullRef) -> dict[str, Thread]:
    """The review threads, by the node id of the comment that began each."""
    owner, name = ref.repository.split("/")
    found, after = {}, None
    for _ in range(MAX_PAGES):
        data = ask(api, _THREADS, owner=owner, name=name, number=ref.number, after=after)
        page = data["repository"]["pullRequest"]["reviewThreads"]
        for node in page["nodes"]:
            for first in node["comments"]["nodes"]:
                found[first["id"]] = Thread(node["id"], node["isResolved"])
        if not page["pageInfo"]["hasNextPage"]:
            return found
        after = page["pageInfo"]["endCursor"]
    raise TooLarge(f"{ref.label} has over {MAX_PAGES} pages of threads. Open a new pull request.")


def merge_queue(api: Api, forge: str, repository: str, branch: str) -> list[QueueEntry] | None:
    owner, name = repository.split("/")
    try:
        data = ask(api, _QUEUE, owner=owner, name=name, branch=branch, context=STATUS_NAME)
    except _UnknownField:
        return None
    if (queue := data["repository"]["mergeQueue"]) is None:
        return None
    nodes = sorted(queue["entries"]["nodes"], key=lambda node: node["position"])
    return [_entry(forge, repository, node) for node in nodes]


def _entry(forge: str, repository: str, node: Any) -> QueueEntry:
    pull, commit = node["pullRequest"], node["headCommit"]
    last = (each["commit"] for each in pull["commits"]["nodes"])
    at_head = next((_status(each) for each in last if each["oid"] == pull["headRefOid"]), None)
    return QueueEntry(
        ref=PullRef(forge=forge, repository=repository, number=pull["number"]),
        head=pull["headRefOid"],
        head_state=at_head[0] if at_head else None,
        commit=commit and commit["oid"],
        commit_status=commit and _status(commit),
    )


def _status(commit: Any) -> tuple[Any, str] | None:
    ours = commit["status"] and commit["status"]["context"]
    return (ours["state"].lower(), ours["description"]) if ours else None


def ask(api: Api, query: str, **variables: object) -> Any:
    """`api` is the root of the REST API."""
    api = replace(api, url=api.url.removesuffix("/v3"))
    if query.startswith("query"):  # a POST that writes nothing
        api = replace(api, before_write=lambda: None)
    answer = api.send("POST", "/graphql", {"query": query, "variables": variables})
    if not answer.get("errors"):
        return answer["data"]
    error = answer["errors"][0]  # these come with status 200
    said = f"GitHub's GraphQL API said: {error['message']}"
    if error.get("type", "").startswith("RATE_LIMIT"):
        raise Unavailable(said, RATE_LIMIT_WAIT)
    if error.get("type") in ("FORBIDDEN", "INSUFFICIENT_SCOPES"):
        raise Forbidden(f"{said}. Check the permissions of {api.variable}.")
    if error.get("extensions", {}).get("code") == "undefinedField":
        raise _UnknownField(said)
    raise Refused(said)
