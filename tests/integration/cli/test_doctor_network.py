def test_doctor_names_a_host_whose_headers_are_never_sent(
    council_bot, world, server_on_path, monkeypatch
):
    lines = ["127.0.0.1 X-Id: bot", "jira.exmaple.test X-Id: bot", "127.0.0.1:1 X-Id: bot"]
    monkeypatch.setenv("COUNCIL_HOST_HEADERS", "\n".join(lines))
    said = "warn  headers: COUNCIL_HOST_HEADERS names 127.0.0.1:1, jira.exmaple.test, but"
    assert said in council_bot("doctor").out
    monkeypatch.setenv("COUNCIL_HOST_HEADERS", lines[0])
    assert "ok    headers:" in council_bot("doctor").out
