"""A small change with known faults, and scripts in which the council finds them."""

from tests.support.model import approve, concern, refuted, report, stands, verify

REFUND = """def refund(order, amount):
    order.balance -= amount
    order.save()
    return order


def total(orders):
    count = len(orders)
    return sum(order.balance for order in orders) / count
"""
GUARD = "    order.require_covered(amount)\n"
GUARDED = REFUND.replace("    order.balance -=", GUARD + "    order.balance -=")
FILES = {"refund.py": REFUND}


def overdraft(**changes):
    """Critical, so it is a veto when the code-reviewer raises it."""
    text = "A refund larger than the balance overdraws the order."
    return concern("refund.py", 2, "order.balance -= amount", text, "critical") | changes


def division(**changes):
    quote = "return sum(order.balance for order in orders) / count"
    return concern("refund.py", 9, quote, "An empty list divides by zero.") | changes


def finds(*findings, member="code-reviewer", fixed=()):
    """The verifier lets everything stand, but for the ids in `fixed`, which GUARD refutes."""

    def script(asked):
        if asked.role == "verifier":
            guarded = {name: refuted(name, "refund.py", GUARD.strip()) for name in fixed}
            return verify(*(guarded.get(name) or stands(name) for name in asked.ids))
        if asked.role == member and findings:
            return report(findings, vote="request_changes")
        return approve(asked)

    return script


def headlines(world, key="PAY-1"):
    """How each of the bot's comments begins."""
    return [said.splitlines()[0].partition(".")[0] for said in world.said(key)]


def standing(world):
    """The findings of the latest review."""
    return world.runs()[0].verdict.findings


def while_reviewing(world, happen):
    """It happens once, as the first member is asked."""
    script, pending = world.model.script, [happen]

    def interrupted(asked):
        with world.model.lock:
            action = pending.pop() if pending else None
        return (action and action()) or script(asked)

    world.model.script = interrupted
