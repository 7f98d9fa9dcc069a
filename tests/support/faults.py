"""Ways for a stand-in to let the bot down, and a look at what the bot wrote to it."""

from contextlib import contextmanager


@contextmanager
def answering(server, answer, when=lambda call: True):
    """Those calls get this answer, and are not carried out."""
    before = server.intercept
    server.intercept = lambda call, handle: answer if when(call) else before(call, handle)
    try:
        yield
    finally:
        server.intercept = before


def is_write(call):
    reads = call.path.endswith("git-upload-pack") or (
        call.path.endswith("graphql") and b"mutation" not in call.body
    )
    return call.method != "GET" and not reads


def writes(*servers):
    return [call for server in servers for call, _ in server.log if is_write(call)]
