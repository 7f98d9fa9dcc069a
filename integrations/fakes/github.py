"""The demo's GitHub Enterprise: its API under /api/v3, git over HTTP, and a few pages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from html import escape
from pathlib import Path
from typing import Any

from integrations.fakes.forge import Comment, DemoForge, Hosted, Pull, Review, Status
from integrations.fakes.repositories import Commit
from integrations.fakes.server import Answer, Call, Json, block, paragraph, web_page

NOT_FOUND = Answer(404, {"message": "Not Found"})
_STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}
_FIXED_ANSWERS = {
    "/branches/(.+)": {"protected": False},
    "/collaborators/([^/]+)/permission": {"permission": "write"},
    "/git/matching-refs/(.+)": [],
    r"/commits/(\w+)/check-runs": {"check_runs": []},
}


class DemoGitHub(DemoForge):
    """Every list is one page. There are no check runs, and nothing is merged."""

    kind = "github"
    pull_path = "/{}/{}/pull/{}"
    pull_ref = "refs/pull/{}/head"
    repository_route = "/api/v3/repos/([^/]+/[^/]+)"
    not_found = NOT_FOUND

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.page(r"/([^/]+/[^/]+)/pull/(\d{1,9})", self._pull_page)
        self.page(r"/([^/]+/[^/]+)/blob/(\w+)/(.+)", self._file_page)
        self.route("GET", "/api/v3/(?:user|users/([^/]+))", self._profile)
        self.route("POST", "/api/graphql", self._graphql)
        for pattern, data in _FIXED_ANSWERS.items():
            self._on_repository("GET", pattern, lambda *_, data=data: Answer(200, data))
        self._on_repository("GET", "", lambda call, it: Answer(200, self._show_repository(it)))
        self._on_repository("GET", "/pulls", self._list_pulls)
        self._on_repository("POST", "/pulls", self._add_pull)
        self._on_repository("POST", r"/statuses/(\w+)", self._add_status)
        self._on_repository("GET", r"/commits/(\w+)/status", self._combined_status)
        self._on_pull("GET", r"/pulls/(\d+)", lambda call, pull: Answer(200, self._show(pull)))
        self._on_pull("GET", r"/pulls/(\d+)/commits", self._list_commits)
        self._on_pull("GET", r"/(?:issues|pulls)/(\d+)/comments", self._list_comments)
        self._on_pull("POST", r"/issues/(\d+)/comments", self._add_comment)
        self._on_pull("POST", r"/pulls/(\d+)/comments/(\d+)/replies", self._add_reply)
        self._on_pull("GET", r"/pulls/(\d+)/reviews", self._list_reviews)
        self._on_pull("POST", r"/pulls/(\d+)/reviews", self._add_review)
        self._on_pull("PUT", r"/pulls/(\d+)/reviews/(\d+)(/dismissals)?", self._change_review)
        for method in ("GET", "PATCH", "DELETE"):
            self._on_repository(method, r"/(issues|pulls)/comments/(\d+)", self._one_comment)

    def _page(self, call: Call, items: Sequence[Any], show: Callable[[Any], Json]) -> Answer:
        return Answer(200, [show(item) for item in items])

    def _profile(self, call: Call, login: str) -> Answer:
        return Answer(200, self._show_user(login or self.login) | {"name": None})

    def _list_pulls(self, call: Call, hosted: Hosted) -> Answer:
        pulls = sorted(hosted.pulls.values(), key=lambda pull: pull.updated_at, reverse=True)
        return self._page(call, [pull for pull in pulls if pull.is_open], self._show)

    def _add_pull(self, call: Call, hosted: Hosted) -> Answer:
        sent = call.json()
        described = (sent["head"], sent["title"], sent.get("body", ""))
        pull = self.open_pull(hosted.name, *described, author=self.login, base=sent["base"])
        return Answer(201, self._show(pull))

    def _list_commits(self, call: Call, pull: Pull) -> Answer:
        hosted = self.hosted(pull.repository)
        commits = hosted.git.between(hosted.tips[pull.base], pull.head)
        return self._page(call, commits, self._show_commit)

    def _add_status(self, call: Call, hosted: Hosted, sha: str) -> Answer:
        sent = call.json()
        context, text = sent.get("context", "default"), sent.get("description") or ""
        self.set_status(hosted.name, sha, context, sent["state"], text, sent.get("target_url"))
        return Answer(201, self._show_status(context, hosted.statuses[sha][context]))

    def _combined_status(self, call: Call, hosted: Hosted, sha: str) -> Answer:
        statuses = list(hosted.statuses.get(sha, {}).items())
        page = self._page(call, statuses, lambda pair: self._show_status(*pair))
        return replace(page, data={"statuses": page.data})

    def _list_comments(self, call: Call, pull: Pull) -> Answer:
        inline = call.path.split("/")[-3] == "pulls"
        return self._page(call, pull.inline if inline else pull.comments, self._show_comment)

    def _list_reviews(self, call: Call, pull: Pull) -> Answer:
        return self._page(call, pull.reviews, self._show_review)

    def _add_comment(self, call: Call, pull: Pull) -> Answer:
        return Answer(201, self._show_comment(self.comment(pull, self.login, call.json()["body"])))

    def _add_reply(self, call: Call, pull: Pull, first: str) -> Answer:
        for comment in pull.inline:
            if comment.id == int(first) and comment.parent is None:
                reply = self.reply(pull, self.login, comment, call.json()["body"])
                return Answer(201, self._show_comment(reply))
        return NOT_FOUND

    def _add_review(self, call: Call, pull: Pull) -> Answer:
        sent = call.json()
        for place in sent.get("comments", []):
            self._store(pull, place)
        review = self.review(pull, self.login, _STATES[sent["event"]], sent.get("body", ""))
        review.commit = sent.get("commit_id", pull.head)
        return Answer(200, self._show_review(review))

    def _store(self, pull: Pull, place: Json) -> Comment:
        return self.comment(pull, self.login, place["body"], path=place["path"], line=place["line"])

    def _change_review(self, call: Call, pull: Pull, number: str, dismiss: str) -> Answer:
        review = next((each for each in pull.reviews if each.id == int(number)), None)
        if review is None:
            return NOT_FOUND
        if dismiss:
            review.state = "DISMISSED"
        else:
            review.body = call.json()["body"]
        return Answer(200, self._show_review(review))

    def _one_comment(self, call: Call, hosted: Hosted, family: str, number: str) -> Answer:
        for pull in hosted.pulls.values():
            comments = pull.inline if family == "pulls" else pull.comments
            for comment in (each for each in comments if each.id == int(number)):
                if call.method == "DELETE":
                    comments.remove(comment)
                    return Answer(204)
                if call.method == "PATCH":
                    self.edit(pull, comment, call.json()["body"])
                return Answer(200, self._show_comment(comment))
        return NOT_FOUND

    def _graphql(self, call: Call) -> Answer:
        query, asked = call.json()["query"], call.json().get("variables", {})
        if "resolveReviewThread" in query:
            name, number, first = asked["id"].split(":")
            for comment in self.hosted(name).pulls[int(number)].inline:
                comment.resolved |= comment.id == int(first)
            return Answer(200, {"data": {"resolveReviewThread": {"thread": {"id": asked["id"]}}}})
        if "mergeQueue" in query:
            return Answer(200, {"data": {"repository": {"mergeQueue": None}}})
        threads = {"reviewThreads": self._threads(asked)}
        return Answer(200, {"data": {"repository": {"pullRequest": threads}}})

    def _threads(self, asked: Json) -> Json:
        pull = self.hosted(f"{asked['owner']}/{asked['name']}").pulls[asked["number"]]
        nodes = [
            {
                "id": f"{pull.repository}:{pull.number}:{first.id}",
                "isResolved": first.resolved,
                "comments": {"nodes": [{"id": f"N_{first.id}"}]},
            }
            for first in pull.inline
            if first.parent is None
        ]
        return {"nodes": nodes, "pageInfo": {"hasNextPage": False}}

    def _show_user(self, login: str) -> Json:
        return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}

    def _show_repository(self, hosted: Hosted) -> Json:
        return {"full_name": hosted.name, "private": hosted.private, "default_branch": "main"}

    def _show(self, pull: Pull) -> Json:
        hosted = self.hosted(pull.repository)
        home = self._show_repository(hosted)
        return {
            "number": pull.number,
            "html_url": pull.url,
            "title": pull.title,
            "body": pull.body or None,
            "user": self._show_user(pull.author),
            "state": "open" if pull.is_open else "closed",
            "draft": pull.draft,
            "labels": [],
            "head": {"repo": home, "ref": pull.branch, "sha": pull.head},
            "base": {"repo": home, "ref": pull.base, "sha": hosted.tips[pull.base]},
            "updated_at": _time(pull.updated_at),
            "merged_at": _time(pull.updated_at) if pull.merged else None,
        }

    def _show_commit(self, commit: Commit) -> Json:
        signed = {"name": commit.name, "email": commit.email}
        return {
            "commit": {"author": signed, "message": commit.message},
            "author": None,
            "parents": [{"sha": sha} for sha in commit.parents],
        }

    def _show_comment(self, comment: Comment) -> Json:
        shown = {
            "id": comment.id,
            "node_id": f"N_{comment.id}",
            "user": self._show_user(comment.author),
            "body": comment.body,
            "created_at": _time(comment.created_at),
            "updated_at": _time(comment.updated_at),
        }
        place = {"path": comment.path, "line": comment.line} if comment.path else {}
        return shown | place | ({"in_reply_to_id": comment.parent} if comment.parent else {})

    def _show_review(self, review: Review) -> Json:
        return {
            "id": review.id,
            "user": self._show_user(review.author),
            "body": review.body,
            "state": review.state,
            "commit_id": review.commit,
            "submitted_at": _time(review.created_at),
        }

    def _show_status(self, context: str, status: Status) -> Json:
        return {"context": context, "state": status.state}

    def _pull_page(self, call: Call, name: str, number: str) -> Answer:
        hosted = self._hosted.get(name.lower())
        if not (hosted and (pull := hosted.pulls.get(int(number)))):
            return web_page("GitHub", "There is no such pull request", status=404)
        state = "Merged" if pull.merged else "Closed" if pull.closed else "Open"
        statuses = hosted.statuses.get(pull.head, {}).items()
        diff = hosted.git.git("diff", f"{pull.base}...{pull.head}").decode(errors="replace")
        return web_page(
            "GitHub",
            f"{pull.title} #{pull.number}",
            paragraph(f"{state}: {pull.branch} into {pull.base}, by {pull.author}"),
            *(paragraph(f"{check}: {it.state}. {it.description}") for check, it in statuses),
            block("Description", pull.body),
            *(block(f"Review by {each.author}", each.body) for each in pull.reviews),
            *map(_comment_block, [*pull.comments, *pull.inline]),
            block("Changes", diff),
        )

    def _file_page(self, call: Call, name: str, commit: str, path: str) -> Answer:
        hosted = self._visible(call, name) if path.isprintable() else None
        if not hosted or (text := hosted.git.read(commit, path)) is None:
            return web_page("GitHub", "There is no such file", status=404)
        lines = (
            f'<span id="L{n}"><a href="#L{n}">{n:4}</a>  {escape(line)}</span>\n'
            for n, line in enumerate(text.removesuffix("\n").split("\n"), 1)
        )
        where = paragraph(f"{name} at {commit[:7]}")
        return web_page("GitHub", path, where, f"<pre>{''.join(lines)}</pre>")


def _time(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _comment_block(comment: Comment) -> str:
    place = f" on {comment.path}:{comment.line}" if comment.path else ""
    return block(f"Comment by {comment.author}{place}", comment.body)
