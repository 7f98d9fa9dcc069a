"""Compares a pull request with the record of a subject, and records a request for each change."""

from council_bot.config.operator import Config, RepositorySettings
from council_bot.domain.pull_request import PullRequest
from council_bot.domain.record import SubjectRecord
from council_bot.domain.request import PullChanged, PullTarget, Pushed, SecretWritten
from council_bot.service.polling.context import PollContext
from council_bot.tickets.markup import owner_of
from council_bot.work.ticket import digest


def version_of(pull: PullRequest, config: Config, settings: RepositorySettings) -> str:
    """A digest that changes when the pull request may need a review. A comment changes nothing."""
    keys = owner_of(pull, config.projects).keys
    rules = (settings.review, settings.shadow, bool(pull.fork) and settings.forks)
    return digest(pull.head, pull.base_branch, pull.state, pull.draft, keys, *rules)


def compare(context: PollContext, record: SubjectRecord, pull: PullRequest) -> None:
    """`record` is the pull request's own, or that of a ticket which follows it.

    A comment moves the pull request's date too. So the record notes the version that got a
    request, and that version gets no second one. It goes in the lane of commands, so that an old
    verdict ends even when all reviewers are busy.
    """
    key, ticket, at = pull.ref.key, record.watched, pull.updated_at.timestamp()
    if ticket:
        reviewed, now = (
            (record.heads.get(key), record.bases.get(key)),
            (pull.head, pull.base_branch),
        )
        version = None if pull.draft or reviewed == now else digest(reviewed, *now)
        if version and version != record.noticed.get(key):
            name = f"push-{digest(record.id, key, *now, at)}"
            context.request(name, ticket, Pushed(url=pull.url, head=pull.head), "push")
        # With a new version, the review that follows finds the secret.
        elif not (version or pull.draft) and (secret := _secret_in(context, pull)):
            name = f"secret-{digest(record.id, secret)}"
            context.request(name, ticket, SecretWritten(), lane="reviews")
    else:
        version = version_of(pull, context.config, context.settings_of(pull.ref))
        target, trigger = PullTarget(ref=pull.ref), PullChanged(version=version)
        if not pull.draft and version != record.noticed.get(key):
            context.request(f"pull-{digest(key, version, at)}", target, trigger)
        elif not pull.draft and (secret := _secret_in(context, pull)):
            context.request(f"secret-{secret}", target, trigger)
    if version != record.noticed.get(key):
        context.records.change(record.id, lambda stored: stored.notice(key, version))


def _secret_in(context: PollContext, pull: PullRequest) -> str | None:
    """A digest of a title and description that hold one. They can change without a commit."""
    text = f"{pull.title}\n{pull.body}"
    return digest(pull.ref.key, text) if context.mask(text) != text else None
