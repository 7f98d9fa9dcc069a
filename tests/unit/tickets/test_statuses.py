import pytest

from council_bot.domain.ticket import Status, resolve_status
from council_bot.errors import ConfigError

DONE = Status("10307", "Gereed", "Done")
OPEN = Status("1", "Te doen")


@pytest.mark.parametrize("name", ["Done", " done ", "GEREED", "10307"])
def test_j14_a_status_is_found_by_either_name_or_its_id(name):
    assert resolve_status(name, [OPEN, DONE, DONE], "PAY") == DONE


def test_j14_an_unknown_name_lists_the_real_ones():
    with pytest.raises(ConfigError, match=r'PAY.*"Ready".*"Te doen", "Gereed"'):
        resolve_status("Ready", [OPEN, DONE], "PAY")


def test_two_statuses_of_one_name_need_an_id():
    with pytest.raises(ConfigError, match="10307, 2"):
        resolve_status("Gereed", [DONE, Status("2", "gereed")], "PAY")
