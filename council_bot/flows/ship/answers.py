"""The Builder's questions, and what people on the ticket reply."""

from council_bot.fixing.shipment import Shipment
from council_bot.flows.assignment import Assignment
from council_bot.flows.permissions import is_entitled
from council_bot.reports.marker import marker_of
from council_bot.tickets.commands import parse_command
from council_bot.tickets.ticket import TicketComment


def put_questions(work: Assignment, shipment: Shipment, questions: list[str]) -> None:
    comments = work.services.tracker.comments(work.the_ticket)
    shipment.questions, shipment.comments_seen = questions, [comment.id for comment in comments]


def take_answers(work: Assignment, shipment: Shipment) -> bool:
    """True if someone entitled has replied since the questions were put."""
    replies = [
        comment
        for comment in work.services.tracker.comments(work.the_ticket)
        if comment.id not in shipment.comments_seen
        and _may_answer(comment)
        and is_entitled(work, comment.author)
    ]
    if replies:
        answers = [f"{reply.author.name} answered: {reply.body}" for reply in replies]
        said = "\n".join(["The Builder asked:", *shipment.questions, *answers])
        shipment.answers.append(work.services.masker.mask(said))
        shipment.questions, shipment.comments_seen = [], []
        shipment.note(f"{replies[0].author.name} answered the Builder.")
    return bool(replies)


def _may_answer(comment: TicketComment) -> bool:
    """Not a restricted one, whose words could end up in a pull request, nor a bare command."""
    if comment.restricted or marker_of(comment.body):
        return False
    return not parse_command(comment.body) or "\n" in comment.body.strip()
