"""The demo's GitHub with all that the tests need: refusals, paging, checks and merge queues."""

from dataclasses import replace
from hashlib import sha256

from integrations.fakes.github import NOT_FOUND, DemoGitHub
from integrations.fakes.repositories import token_of
from integrations.fakes.server import Answer
from tests.support import github_json as wire
from tests.support.forge_stand_in import ForgeStandIn

MAX_DESCRIPTION = 140
MAX_BODY = 65_536
_NO_PERMISSION = "Resource not accessible by personal access token"


def refusal(status, message):
    return Answer(status, {"message": message, "documentation_url": "https://docs.github.com/rest"})


_BAD_LINE = refusal(422, "Line could not be resolved")


class GitHubStandIn(ForgeStandIn, DemoGitHub):
    """Of the API's calls, only a few on a pull request run git."""

    forbidden = refusal(403, _NO_PERMISSION)

    def __init__(self, folder):
        super().__init__(folder)
        self.check_runs = {}  # commit, then name: conclusion
        # By commit, oldest first: the workflow and its conclusion. Each has one job, "test".
        self.workflow_runs = {}
        self.unreadable = set()  # "checks" for a fine-grained token, or "actions"
        self.queues = {}  # the pull requests in a merge queue, by repository and branch
        self.stacks = []  # GitHub's own: each is a list of pull requests, from the bottom
        self.slow_merges = False  # a merge in the background stays pending
        self._merges = {}  # the result of each merge in the background, by its id
        self._on_repository("GET", "", self._repository)
        self._on_repository("GET", "/branches/(.+)", self._branch)
        self._on_repository("GET", "/collaborators/([^/]+)/permission", self._permission)
        self._on_repository("GET", "/git/matching-refs/(.+)", self._matching_refs)
        self._on_repository("GET", r"/commits/(\w+)/check-runs", self._list_check_runs)
        self._on_pull("PUT", r"/pulls/(\d+)/merge-async", self._start_merge)
        self._on_pull("GET", r"/pulls/(\d+)/merge-async/(\w+)", self._merge_result)
        self.route("GET", "/api/v3/orgs/([^/]+)/repos", self._list_repositories)
        self._on_repository("GET", "/actions/runs", self._list_workflow_runs)
        self._on_pull("PUT", r"/pulls/(\d+)/merge", self._merge_pull)
        self._on_pull("PATCH", r"/pulls/(\d+)", self._change_pull)
        self._on_pull("POST", r"/pulls/(\d+)/comments", self._add_inline)

    def queue_commit(self, pull):
        """It holds the pull request and all ahead of it, so it changes when one of them leaves."""
        queue = self.queues[pull.repository, pull.base]
        heads = [each.head for each in queue[: queue.index(pull) + 1]]
        return sha256(" ".join(heads).encode()).hexdigest()[:40]

    def advance_queue(self, name, branch="main"):
        """Merge from the front, as a queue does that requires the `council` status."""
        with self.lock:
            queue = self.queues[name, branch]
            for pull, commit in [(pull, self.queue_commit(pull)) for pull in queue]:
                status = self.statuses(name, commit).get("council")
                if not status or status.state == "pending":
                    return
                queue.remove(pull)
                if status.state != "success" or not self._merge(pull, squash=False):
                    return

    def admit(self, call):
        has_text = call.path.startswith("/api/v3/") and len(call.body) > MAX_BODY
        if has_text and len(call.json().get("body", "")) > MAX_BODY:
            return refusal(422, f"Body is too long (maximum is {MAX_BODY} characters)")
        return super().admit(call)

    def _page(self, call, items, show):
        shown, following = self._numbered_page(call, items, int(call.query.get("per_page", 30)))
        headers = {"Link": f'<{following}>; rel="next"'} if following else {}
        return Answer(200, [show(item) for item in shown], headers)

    def _profile(self, call, login):
        if not (login or token_of(call)):
            return refusal(401, "Requires authentication")
        if not login and self.login.endswith("[bot]"):
            return refusal(403, "Resource not accessible by integration")
        found = super()._profile(call, login).data
        return Answer(200, found | wire.profile() | {"name": self.full_names.get(login)})

    def _list_repositories(self, call, owner):
        return self._page(call, self._owned_by(call, owner), self._show_repository)

    def _repository(self, call, hosted):
        rights = {"permissions": {"admin": False, "pull": True, "push": not self.read_only}}
        return Answer(200, self._show_repository(hosted) | (rights if token_of(call) else {}))

    def _branch(self, call, hosted, name):
        return (
            Answer(200, wire.branch(self.url, hosted, name)) if name in hosted.tips else NOT_FOUND
        )

    def _permission(self, call, hosted, login):
        role = self.rights_of(login)
        return Answer(200, {"permission": role, "role_name": role, "user": None})

    def _list_pulls(self, call, hosted):
        state = call.query.get("state", "open")
        pulls = [
            p for p in hosted.pulls.values() if state == "all" or p.is_open == (state == "open")
        ]
        if call.query.get("sort") == "updated":
            pulls.sort(key=lambda pull: pull.updated_at)
        if call.query.get("direction", "asc" if "sort" in call.query else "desc") == "desc":
            pulls.reverse()
        return self._page(call, pulls, self._show)

    def _add_pull(self, call, hosted):
        branch, base = call.json()["head"], call.json()["base"]
        if branch not in hosted.tips or base not in hosted.tips:
            return refusal(422, "Validation Failed: head or base is invalid")
        if hosted.tips[branch] == hosted.tips[base]:
            return refusal(422, f"No commits between {base} and {branch}")
        if any(pull.branch == branch and pull.is_open for pull in hosted.pulls.values()):
            return refusal(422, f"A pull request already exists for {branch}.")
        return super()._add_pull(call, hosted)

    def _stack_of(self, pull):
        return next((stack for stack in self.stacks if any(it is pull for it in stack)), [])

    def _start_merge(self, call, pull):
        sent, uuid = {"merge_method": "default"} | call.json(), f"m{len(self._merges)}"
        asked = {name: sent[name] for name in ("merge_method", "merge_action")}
        details = asked | {"message": "Enqueued.", "uuid": uuid, "expected_head_sha": sent["sha"]}
        pending = {"status": "pending", "details": details}
        if pull.draft or not pull.is_open:
            return Answer(400, _result("failed", "Pull request is not ready."))
        if any(it["status"] == "pending" for it in self._merges.values()):
            return Answer(409, pending)
        self._merges[uuid] = pending if self.slow_merges else self._merge_stack(pull, sent)
        return Answer(202, pending)

    def _merge_result(self, call, pull, uuid):
        return Answer(200, self._merges[uuid])

    def _merge_stack(self, pull, sent):
        """It merges all that are open below the pull request too."""
        stack = [it for it in self._stack_of(pull) if it.is_open]
        below = stack[: stack.index(pull) + 1]
        if sent["sha"] != pull.head:
            return _result("failed", "The head has changed.")
        if sent["merge_action"] == "merge_queue":
            if sent["merge_method"] != "default":
                return _result("failed", "Custom merge params are not supported.")
            self.queues[pull.repository, stack[0].base] += below
            return _result("enqueued", "Pull request is in the merge queue.")
        for each, above in zip(below, [*stack[1:], None], strict=False):
            if not (sha := self._merge(each, squash=sent["merge_method"] != "merge")):
                return _result("failed", "Merge conflict: the pull request could not be merged.")
            if above:
                self.retarget(above, each.base)
        return _result("merged", "Pull request was merged.", sha=sha)

    def _change_pull(self, call, pull):
        if self._stack_of(pull):
            return refusal(422, "Cannot change the base branch: it is part of a stack.")
        if not self._retarget(pull, call.json()["base"]):
            return refusal(422, "Validation Failed: base is invalid")
        return Answer(200, self._show(pull))

    def _merge_pull(self, call, pull):
        sent = call.json()
        if self._stack_of(pull):
            return refusal(403, "Merging stacked PRs via this endpoint is not supported.")
        if sent.get("sha", pull.head) != pull.head:
            return refusal(409, "Head branch was modified. Review and try the merge again.")
        if (pull.repository, pull.base) in self.queues:
            return refusal(405, "Changes must be made through the merge queue")
        squash = sent.get("merge_method", "merge") != "merge"
        if pull.draft or not pull.is_open or not (sha := self._merge(pull, squash=squash)):
            return refusal(405, "Pull Request is not mergeable")
        return Answer(200, {"sha": sha, "merged": True, "message": "Merged"})

    def _add_status(self, call, hosted, sha):
        sent = call.json()
        if len(sent.get("description") or "") > MAX_DESCRIPTION:
            return refusal(
                422, f"description is too long (maximum is {MAX_DESCRIPTION} characters)"
            )
        if sent["state"] not in ("pending", "success", "failure", "error"):
            return refusal(422, "state is not included in the list")
        return super()._add_status(call, hosted, sha)

    def _combined_status(self, call, hosted, sha):
        page, statuses = super()._combined_status(call, hosted, sha), hosted.statuses.get(sha, {})
        states = {status.state for status in statuses.values()}
        undecided = "failure" if states & {"failure", "error"} else "pending"
        combined = {
            "state": "success" if states == {"success"} else undecided,
            "sha": sha,
            "total_count": len(statuses),
            "repository": self._show_repository(hosted),
            "commit_url": self.url,
            "url": self.url,
        }
        return replace(page, data=page.data | combined)

    def _list_check_runs(self, call, hosted, sha):
        if "checks" in self.unreadable:
            return self.forbidden
        runs = [wire.check_run(self.url, sha, *it) for it in self.check_runs.get(sha, {}).items()]
        for number, (_, conclusion) in enumerate(self.workflow_runs.get(sha, ()), 1):
            app = {"id": 1, "slug": "github-actions"}
            suite = {"id": number, "app": app, "check_suite": {"id": number}}
            runs.append(wire.check_run(self.url, sha, "test", conclusion) | suite)
        page = self._page(call, runs, dict)
        return replace(page, data={"total_count": len(runs), "check_runs": page.data})

    def _list_workflow_runs(self, call, hosted):
        if "actions" in self.unreadable:
            return self.forbidden
        found = enumerate(self.workflow_runs.get(call.query["head_sha"], ()), 1)
        runs = [wire.workflow_run(number, *run) for number, run in found]
        page = self._page(call, runs[::-1], dict)
        return replace(page, data={"total_count": len(runs), "workflow_runs": page.data})

    def _add_inline(self, call, pull):
        if not _fits(pull, call.json()):
            return _BAD_LINE
        return Answer(201, self._show_comment(self._store(pull, call.json())))

    def _store(self, pull, place):
        path, line, side = place["path"], place["line"], _side(place)
        comment = self.comment_inline(pull, self.login, path, line, place["body"], side)
        comment.start_line = place.get("start_line")
        return comment

    def _add_review(self, call, pull):
        sent = call.json()
        event, places = sent["event"], sent.get("comments", [])
        if event != "COMMENT" and pull.author == self.login:
            action = "approve" if event == "APPROVE" else "request changes on"
            return refusal(422, f"Can not {action} your own pull request")
        if event != "APPROVE" and not (sent.get("body") or places):
            return refusal(422, "Body is required")
        if not all(_fits(pull, place) for place in places):
            return _BAD_LINE
        return super()._add_review(call, pull)

    def _change_review(self, call, pull, number, dismiss):
        state = next((each.state for each in pull.reviews if each.id == int(number)), None)
        if dismiss and state in ("COMMENTED", "DISMISSED"):
            return refusal(422, f"Can not dismiss a {state.lower()} pull request review")
        return super()._change_review(call, pull, number, dismiss)

    def _graphql(self, call):
        if not token_of(call):
            return refusal(401, "This endpoint requires you to be authenticated.")
        query, asked = call.json()["query"], call.json().get("variables", {})
        if "enqueuePullRequest" in query:
            return self._enqueue(asked)
        if "dequeuePullRequest" in query:
            return self._dequeue(asked)
        if "mergeQueue" in query:
            return self._merge_queue(asked)
        if "viewer" in query:
            return Answer(200, {"data": {"viewer": {"login": self.login}}})
        if "resolveReviewThread" in query and self.read_only:
            return Answer(200, {"errors": [{"type": "FORBIDDEN", "message": _NO_PERMISSION}]})
        return super()._graphql(call)

    def _threads(self, asked):
        nodes, start = super()._threads(asked)["nodes"], int(asked.get("after") or 0)
        end = start + self.max_page
        more = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
        return {"nodes": nodes[start:end], "pageInfo": more}

    def _merge_queue(self, asked):
        name = self.hosted(f"{asked['owner']}/{asked['name']}").name
        queue = self.queues.get((name, asked["branch"]))
        nodes = [self._entry(place, pull) for place, pull in enumerate(queue or (), 1)]
        found = None if queue is None else {"entries": {"nodes": nodes}}
        return Answer(200, {"data": {"repository": {"mergeQueue": found}}})

    def _matching_refs(self, call, hosted, start):
        refs = [
            f"refs/heads/gh-readonly-queue/{branch}/pr-{pull.number}-{hosted.tips[branch]}"
            for (name, branch), queue in self.queues.items()
            if name == hosted.name
            for pull in queue
        ]
        return Answer(200, [{"ref": ref} for ref in refs if ref.startswith(f"refs/{start}")])

    def _entry(self, position, pull):
        commits = {"nodes": [{"commit": self._commit(pull.repository, pull.head)}]}
        return {
            "position": position,
            "headCommit": self._commit(pull.repository, self.queue_commit(pull)),
            "pullRequest": {"number": pull.number, "headRefOid": pull.head, "commits": commits},
        }

    def _commit(self, name, sha):
        statuses = self.statuses(name, sha)
        ours = statuses.get("council")
        context = ours and {"state": ours.state.upper(), "description": ours.description}
        return {"oid": sha, "status": {"context": context} if statuses else None}

    def _pull_and_queue(self, node_id):
        name, number = node_id.split("#")
        pull = self.hosted(name).pulls[int(number)]
        return pull, self.queues.get((name, pull.base))

    def _dequeue(self, asked):
        pull, queue = self._pull_and_queue(asked["id"])
        if not queue or pull not in queue:
            error = {"type": "UNPROCESSABLE", "message": "Pull request is not in the queue"}
            return Answer(200, {"errors": [error]})
        queue.remove(pull)
        return Answer(200, {"data": {"dequeuePullRequest": {"clientMutationId": None}}})

    def _enqueue(self, asked):
        pull, queue = self._pull_and_queue(asked["id"])
        barred = self._stack_of(pull) or not pull.is_open or asked["head"] != pull.head
        if queue is None or pull in queue or barred:
            error = {"type": "UNPROCESSABLE", "message": "Pull request cannot be enqueued"}
            return Answer(200, {"errors": [error]})
        queue.append(pull)
        return Answer(200, {"data": {"enqueuePullRequest": {"clientMutationId": None}}})

    def _show_user(self, login):
        return wire.user(self.url, login) | super()._show_user(login)

    def _show_repository(self, hosted):
        owner = {"owner": self._show_user(hosted.name.split("/")[0])}
        return wire.repository(self.url, hosted.name) | owner | super()._show_repository(hosted)

    def _merge_state(self, pull):
        """As in a repository that requires no check."""
        states = [each.state for each in self.statuses(pull.repository, pull.head).values()]
        states += self.check_runs.get(pull.head, {}).values()
        return "clean" if set(states) <= {"success", "neutral", "skipped"} else "unstable"

    def _show(self, pull):
        shown = wire.pull(self.url, pull) | super()._show(pull)
        for side in (shown["head"], shown["base"]):
            side |= {"label": side["ref"], "user": side["repo"]["owner"]}
        if stack := self._stack_of(pull):
            base = {"ref": stack[0].base, "sha": self.hosted(pull.repository).tips[stack[0].base]}
            shown["stack"] = {"base": base, "size": len(stack), "position": stack.index(pull) + 1}
        return shown | {
            "node_id": f"{pull.repository}#{pull.number}",
            "mergeable_state": self._merge_state(pull),
            "labels": [wire.label(self.url) | {"name": name} for name in pull.labels],
            "closed_at": None if pull.is_open else shown["updated_at"],
        }

    def _show_commit(self, commit):
        login = self.accounts.get(commit.email)
        return super()._show_commit(commit) | {"author": login and self._show_user(login)}

    def _show_comment(self, comment):
        review = {"pull_request_review_id": comment.review} if comment.path else {}
        return wire.comment(self.url, comment) | review | super()._show_comment(comment)

    def _show_review(self, review):
        return wire.review(self.url, review) | super()._show_review(review)

    def _show_status(self, context, status):
        return wire.status(self.url, context, status) | super()._show_status(context, status)


def _result(status, message, **more):
    return {"status": status, "details": {"message": message, **more}}


def _fits(pull, place):
    """Both ends lie in one hunk, and a range begins before it ends."""
    lines = pull.lines(place["path"], _side(place))
    end, start = place["line"], place.get("start_line")
    if end not in lines or (start and place.get("start_side") != place.get("side")):
        return False
    return start is None or (start < end and start in lines and lines[start][0] == lines[end][0])


def _side(place):
    return "base" if place.get("side") == "LEFT" else "head"
