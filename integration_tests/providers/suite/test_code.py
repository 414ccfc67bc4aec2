"""Code cells run in the provider's sandbox, and their context outlasts the daemon."""


def test_a_context_keeps_its_variables_across_a_restart(daemon, create):
    box = create()
    assert box.code.run("x = 6; print('é')").stdout == "é\n".encode()
    daemon.restart()
    with daemon.client() as client:
        assert client.get(box.id).code.run("x * 7").value == "42"
