import pytest

from council_bot.errors import Unavailable
from council_bot.retry import QUICK_FAULTS, faults_after, pause_in_queue
from council_bot.service.dispatch import FAULTS_UNTIL_TOLD, MOST_FAULTS


def pauses(until, retry_after=None):
    """In seconds, of a request that meets the same fault until its count has reached `until`."""
    error, faults, found = Unavailable("It is down.", retry_after), 0, []
    while faults < until:
        found.append(pause_in_queue(faults, error).total_seconds())
        faults = faults_after(faults, error)
    return found


def test_a_few_faults_in_a_row_cost_a_second_each():
    assert pauses(7) == [1] * 7


def test_an_outage_is_tried_less_and_less_often():
    found = pauses(MOST_FAULTS)
    assert found == sorted(found)
    assert (max(found[:QUICK_FAULTS]), found[QUICK_FAULTS]) == (30, 300)
    assert sum(found[:QUICK_FAULTS]) == pytest.approx(4 * 60, rel=0.1)
    assert sum(found) == pytest.approx(24 * 3600, rel=0.1)


def test_people_hear_of_an_outage_after_about_half_a_minute():
    assert 20 < sum(pauses(FAULTS_UNTIL_TOLD)) < 40


def test_a_long_wait_that_the_server_names_is_kept_and_is_no_brief_fault():
    assert pauses(FAULTS_UNTIL_TOLD, retry_after=60) == [60] * 6
